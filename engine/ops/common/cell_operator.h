// What the ops that work cell by cell share: threads, scratch and checks on their operands.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/runtime/scratch.h"

namespace tilewire {

template <typename T>
T* As(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}
template <typename T>
const T* As(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}
inline const std::byte* AsBytes(const void* elements) {
  return static_cast<const std::byte*>(elements);
}

// The elements in a cell of an element-wise op, few enough that its arrays stay in the nearest
// caches.
inline constexpr int64_t kCellElements = 8192;

class CellOperator : public Operator {
 public:
  const OperatorInfo& info() const final { return info_; }

  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const final;

 protected:
  // The arguments of one run.
  struct Arguments {
    absl::Span<const Operand> operands;
    absl::Span<std::byte* const> results;
    const Context* context;
  };

  using Piece = absl::FunctionRef<absl::Status(int64_t piece, std::byte* scratch)>;

  CellOperator(const char* algorithm, absl::Span<const ResultSpec> results, int64_t operations);

  // Returns the layout of one worker's share of the scratch.
  ScratchLayout& scratch_layout() { return scratch_layout_; }

  // Returns the layout of the part that all workers share, which starts the run's scratch.
  ScratchLayout& shared_layout() { return shared_layout_; }

  // Ends planning, for `pieces` that touch `elements` in all.
  void Schedule(int64_t pieces, int64_t elements, const Cpu& cpu);

  // Runs the pieces in parallel, each with its worker's scratch.
  absl::Status ForEach(const Arguments& run, int64_t pieces, Piece body) const;

 private:
  // Computes the results. Run calls it once the spare positions of tiled results are zero.
  virtual absl::Status Compute(const Arguments& run) const = 0;

  OperatorInfo info_;
  ScratchLayout scratch_layout_;
  ScratchLayout shared_layout_;
};

// Checks that there is one operand for each name, and that each is sound.
absl::Status CheckOperands(absl::Span<const TensorSpec> operands,
                           absl::Span<const char* const> names);

absl::Status CheckHoldsFloats(const char* name, const TensorSpec& spec);
// Takes floats and integers.
absl::Status CheckHoldsNumbers(const char* name, const TensorSpec& spec);
// Takes all but the block formats.
absl::Status CheckHoldsElements(const char* name, const TensorSpec& spec);
absl::Status CheckHolds(const char* name, const TensorSpec& spec, DType dtype);

// Returns the tensor, broadcast to `shape`.
absl::StatusOr<TensorSpec> Broadcast(const char* name, const TensorSpec& spec, DimSpan shape);

// Returns the option's number. Formulas are for Plan::Make to evaluate, and are refused here.
absl::StatusOr<int64_t> NumberOf(const char* name, const LengthOption& option);

// The type in which arithmetic on a float type is done.
constexpr DType ArithmeticType(DType dtype) {
  return IsFloat(dtype) && dtype != DType::kFloat64 ? DType::kFloat32 : dtype;
}

}  // namespace tilewire
