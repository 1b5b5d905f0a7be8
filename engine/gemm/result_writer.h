// Connects kernels to a result: binds the pipeline to its operands, and finds each block a place.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tilewire/engine/gemm/pipeline.h"
#include "tilewire/engine/pack/matrix.h"
#include "tilewire/engine/runtime/operand.h"

namespace tilewire {

// Takes a finished block in place of a result. Concurrent invocations have different workers.
using BlockConsumer = absl::FunctionRef<void(int worker, const Block& block, ConstRows values)>;

// Where finished blocks go: either the result's storage or a consumer.
struct Destination {
  std::byte* storage = nullptr;
  const BlockConsumer* consumer = nullptr;
};

absl::Status SumOverflowError();

class ResultWriter {
 public:
  // Turns a view of the result's shape into the matrix that the kernels fill.
  using ToMatrix = absl::FunctionRef<View(const View&)>;

  // Lists along rows repeat every `row_period` rows, and no block may cross such a boundary.
  ResultWriter(Pipeline pipeline, ResultSpec result, ToMatrix to_matrix, int64_t row_period,
               Isa isa);

  const ResultSpec& result() const { return result_; }
  // Scratch for one run, and for each of its workers.
  int64_t shared_bytes() const { return shared_bytes_; }
  int64_t StagingBytes(int64_t rows, int64_t columns) const;

  // The writer during one run.
  class Bound {
   public:
    // Calls compute(output), which must finish every element of `block` through that output.
    absl::Status Write(const Block& block, int worker, std::byte* staging,
                       absl::FunctionRef<void(BlockOutput&)> compute) const;

   private:
    friend class ResultWriter;

    const ResultWriter* writer_ = nullptr;
    absl::Span<const Operand> operands_;
    Destination destination_;
    std::array<KernelStage, kMaxKernelStages> stages_;
    int stage_count_ = 0;  // How many of them the kernel runs.
    bool light_ = false;
    bool plain_ = false;
  };

  // No integer sum is further than `sum_bound` from zero, which may show that a bias cannot
  // overflow.
  absl::Status Bind(absl::Span<const Operand> operands, Destination destination, std::byte* shared,
                    int64_t sum_bound, Bound& bound) const;

 private:
  Pipeline pipeline_;
  ResultSpec result_;
  Matrix matrix_;
  std::vector<Matrix> biases_;
  std::vector<Matrix> tensors_;
  const Kernels* kernels_;
  int64_t row_period_;
  int64_t shared_bytes_ = 0;
};

}  // namespace tilewire
