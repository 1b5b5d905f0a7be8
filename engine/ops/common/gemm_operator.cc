#include "tilewire/engine/ops/common/gemm_operator.h"

#include <algorithm>
#include <utility>

namespace tilewire {
namespace {

class GemmOperator final : public ProductOperator {
 public:
  GemmOperator(const char* algorithm, GemmProblem problem, ResultWriter writer, int64_t depth,
               const Cpu& cpu)
      : gemm_(std::move(problem), std::move(writer), cpu) {
    Describe(algorithm, gemm_.result(), depth, gemm_.scratch_bytes(), gemm_.workers());
    AllowAddingInPlace();
    SetPackedOperand(gemm_.right_operand());
  }

 private:
  absl::Status Compute(absl::Span<const Operand> operands, Destination destination,
                       const Context& context) const override {
    return gemm_.Run(operands, destination, context);
  }

  Gemm gemm_;
};

class EmptyProduct final : public ProductOperator {
 public:
  explicit EmptyProduct(const ResultSpec& result) { Describe("empty", result, 0, 0, 1); }

 private:
  absl::Status Compute(absl::Span<const Operand> /*operands*/, Destination destination,
                       const Context& /*context*/) const override {
    // A tiling may still have spare tiles.
    const ResultSpec& result = info().results[0];
    if (result.tile_padding) std::fill_n(destination.storage, result.bytes, std::byte{0});
    return absl::OkStatus();
  }
};

}  // namespace

void ProductOperator::Describe(const char* algorithm, const ResultSpec& result, int64_t depth,
                               int64_t scratch_bytes, int threads) {
  info_ = {.algorithm = algorithm,
           .results = {result},
           .scratch_bytes = scratch_bytes,
           .operations = SaturatingProduct(2 * result.tensor.view.size(), depth),
           .threads = threads};
}

absl::Status ProductOperator::Run(absl::Span<const Operand> operands,
                                  absl::Span<std::byte* const> results,
                                  const Context& context) const {
  return Compute(operands, {.storage = results[0]}, context);
}

absl::Status ProductOperator::RunInto(absl::Span<const Operand> operands, Consumer consumer,
                                      const Context& context) const {
  const auto forward = [&](int worker, const Block& block, ConstRows values) {
    consumer(worker,
             {block.row, block.rows, block.column, block.columns, values.data, values.stride});
  };
  const BlockConsumer take = forward;
  return Compute(operands, {.consumer = &take}, context);
}

std::unique_ptr<const BlockwiseProduct> PlanGemm(const char* algorithm, GemmProblem problem,
                                                 ResultWriter writer, int64_t depth,
                                                 const Cpu& cpu) {
  return std::make_unique<GemmOperator>(algorithm, std::move(problem), std::move(writer), depth,
                                        cpu);
}

std::unique_ptr<const BlockwiseProduct> PlanEmptyProduct(const ResultSpec& result) {
  return std::make_unique<EmptyProduct>(result);
}

}  // namespace tilewire
