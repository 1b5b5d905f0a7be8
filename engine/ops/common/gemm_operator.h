// Defines the base of the operators that compute sums of products, and plans the Gemm driver as one
// of them.
#pragma once

#include <cstdint>
#include <memory>

#include "tilewire/engine/gemm/gemm.h"
#include "tilewire/engine/ops/matmul.h"

namespace tilewire {

class ProductOperator : public BlockwiseProduct {
 public:
  const OperatorInfo& info() const final { return info_; }
  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const final;
  absl::Status RunInto(absl::Span<const Operand> operands, Consumer consumer,
                       const Context& context) const final;

 protected:
  // Each element of the result is a sum of `depth` products.
  void Describe(const char* algorithm, const ResultSpec& result, int64_t depth,
                int64_t scratch_bytes, int threads);
  void AllowAddingInPlace() { info_.adds_in_place = true; }
  void SetPackedOperand(int operand) { info_.packed_operand = operand; }

 private:
  virtual absl::Status Compute(absl::Span<const Operand> operands, Destination destination,
                               const Context& context) const = 0;

  OperatorInfo info_;
};

// `depth` is the true length of each sum, without any padding that the problem has.
std::unique_ptr<const BlockwiseProduct> PlanGemm(const char* algorithm, GemmProblem problem,
                                                 ResultWriter writer, int64_t depth,
                                                 const Cpu& cpu);

// Plans a product whose result has no elements.
std::unique_ptr<const BlockwiseProduct> PlanEmptyProduct(const ResultSpec& result);

}  // namespace tilewire
