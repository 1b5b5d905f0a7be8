#include "tilewire/engine/ops/conv/depthwise_operator.h"

#include <algorithm>
#include <utility>

#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Estimates the work in a product's multiply-adds. Here each has a load of its own, and each sum is
// short.
double WorkOf(const ConvProblem& problem) {
  return static_cast<double>(problem.positions()) *
         static_cast<double>(problem.groups * problem.outputs) *
         static_cast<double>(2 * problem.depth() + 16);
}

}  // namespace

DepthwiseOperator::DepthwiseOperator(const ConvProblem& problem, ResultWriter writer,
                                     const Cpu& cpu)
    : problem_(problem),
      writer_(std::move(writer)),
      filters_(problem, cpu.isa),
      kernels_(&KernelsFor(cpu.isa)),
      workers_(WorkersFor(WorkOf(problem), cpu.threads)) {}

const Partition& DepthwiseOperator::Divide(PartitionRequest request) {
  request.workers = workers_;
  partition_ = ChoosePartition(request);
  workers_ = static_cast<int>(std::min<int64_t>(workers_, partition_.count()));
  return partition_;
}

void DepthwiseOperator::Complete(const char* algorithm, int64_t worker_bytes) {
  worker_bytes_ = worker_bytes;
  ScratchLayout scratch;
  scratch.Add(writer_.shared_bytes());
  filters_offset_ = scratch.Add(filters_.scratch_bytes());
  workers_offset_ = scratch.Add(worker_bytes, workers_);
  Describe(algorithm, writer_.result(), problem_.depth(), scratch.bytes(), workers_);
}

absl::Status DepthwiseOperator::Compute(absl::Span<const Operand> operands, Destination destination,
                                        const Context& context) const {
  std::byte* scratch = context.scratch.data();
  const WorkerScratch workers{scratch + workers_offset_, worker_bytes_, workers_};
  ResultWriter::Bound writer;
  TW_RETURN_IF_ERROR(writer_.Bind(operands, destination, scratch, kChannelSumBound, writer));
  TW_ASSIGN_OR_RETURN(const PackedForm filters,
                      filters_.Obtain(operands[1], scratch + filters_offset_));
  return ParallelFor(
      context, partition_.count(), workers_, problem_.math, [&](int64_t piece, int worker) {
        return Convolve(
            {operands[0].data, partition_[piece], filters, writer, worker, workers[worker]});
      });
}

}  // namespace tilewire
