// What the depthwise algorithms share: their filters, their division into pieces, and the loop that
// runs those pieces.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewire/engine/gemm/partition.h"
#include "tilewire/engine/ops/common/gemm_operator.h"
#include "tilewire/engine/ops/conv/channel_filters.h"

namespace tilewire {

// A derived class's constructor calls Divide, lays out a worker's scratch, and calls Complete.
class DepthwiseOperator : public ProductOperator {
 protected:
  // One piece of a run.
  struct Task {
    const std::byte* image;  // The image's storage.
    Partition::Piece piece;
    const PackedForm& filters;
    const ResultWriter::Bound& writer;
    int worker;
    std::byte* scratch;
  };

  DepthwiseOperator(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu);

  // Chooses the partition, and fills in the request's workers itself.
  const Partition& Divide(PartitionRequest request);
  void Complete(const char* algorithm, int64_t worker_bytes);

  const ConvProblem& problem() const { return problem_; }
  const ResultWriter& writer() const { return writer_; }
  const ChannelFilters& filters() const { return filters_; }
  const Kernels& kernels() const { return *kernels_; }

 private:
  absl::Status Compute(absl::Span<const Operand> operands, Destination destination,
                       const Context& context) const final;
  virtual absl::Status Convolve(const Task& task) const = 0;

  ConvProblem problem_;
  ResultWriter writer_;
  ChannelFilters filters_;
  const Kernels* kernels_;
  int workers_;
  Partition partition_;
  int64_t worker_bytes_ = 0;
  int64_t filters_offset_ = 0;
  int64_t workers_offset_ = 0;
};

}  // namespace tilewire
