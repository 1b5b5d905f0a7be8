#include "tilewire/engine/ops/gemm_operator.h"

#include <algorithm>
#include <utility>

namespace tilewire {

int64_t ProductOperations(const ResultSpec& result, int64_t depth) {
  return SaturatingProduct(2 * result.tensor.view.size(), depth);
}

GemmOperator::GemmOperator(const char* algorithm, GemmProblem problem, ResultWriter writer,
                           int64_t depth, const Cpu& cpu)
    : gemm_(std::in_place, std::move(problem), std::move(writer), cpu),
      info_{.algorithm = algorithm,
            .results = {gemm_->result()},
            .scratch_bytes = gemm_->scratch_bytes(),
            .operations = ProductOperations(gemm_->result(), depth),
            .threads = gemm_->workers()} {}

GemmOperator::GemmOperator(ResultSpec empty)
    : info_{.algorithm = "empty", .results = {std::move(empty)}} {}

absl::Status GemmOperator::Run(absl::Span<const Operand> operands,
                               absl::Span<std::byte* const> results, const Context& context) const {
  if (gemm_) return gemm_->Run(operands, {.storage = results[0]}, context);
  // A tiling may still have spare tiles.
  std::fill_n(results[0], info_.results[0].tile_padding ? info_.results[0].bytes : 0, std::byte{0});
  return absl::OkStatus();
}

absl::Status GemmOperator::RunInto(absl::Span<const Operand> operands, Consumer consumer,
                                   const Context& context) const {
  if (!gemm_) return absl::OkStatus();
  const auto forward = [&](int worker, const Block& block, ConstRows values) {
    consumer(worker,
             {block.row, block.rows, block.column, block.columns, values.data, values.stride});
  };
  const BlockConsumer take = forward;
  return gemm_->Run(operands, {.consumer = &take}, context);
}

}  // namespace tilewire
