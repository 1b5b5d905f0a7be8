// A planned product as an operator.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "tilewire/engine/gemm/gemm.h"
#include "tilewire/engine/ops/matmul.h"

namespace tilewire {

// Two operations for each step of each element's depth.
int64_t ProductOperations(const ResultSpec& result, int64_t depth);

class GemmOperator final : public BlockwiseProduct {
 public:
  GemmOperator(const char* algorithm, GemmProblem problem, ResultWriter writer, int64_t depth,
               const Cpu& cpu);
  // For a result with no elements.
  explicit GemmOperator(ResultSpec empty);

  const OperatorInfo& info() const override { return info_; }
  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override;
  absl::Status RunInto(absl::Span<const Operand> operands, Consumer consumer,
                       const Context& context) const override;

 private:
  std::optional<Gemm> gemm_;
  OperatorInfo info_;
};

}  // namespace tilewire
