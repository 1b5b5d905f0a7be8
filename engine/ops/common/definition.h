// All that an op says of itself. The planner, the decoder, the fuzzer, the tests that every op must
// pass and the op reference ask for it here, and know no op by name.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tilewire/engine/ops/common/fields.h"
#include "tilewire/engine/ops/common/position_tracer.h"
#include "tilewire/engine/ops/common/row_tracer.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/output/op_name.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

class BlockwiseProduct;

using Specs = absl::Span<const TensorSpec>;
using BlockwiseProductOr = absl::StatusOr<std::unique_ptr<const BlockwiseProduct>>;

// An op, restated as further output stages of whatever makes one of its operands.
struct StageForm {
  // The stages name tensors by their position among `operands`.
  std::vector<Stage> stages;
  // The op's own operands, as the stages read them.
  std::vector<TensorSpec> operands;
};

// Each op's options have a definition as their static member kDefinition. What is left out has a
// default that is right for any op, at some cost in speed.
template <typename Options>
struct OpDefinition {
  // A single op has a name. A family has one for each value of its options' member `function`.
  OpName name = {};
  std::span<const OpName> family = {};

  // Lists the op's operands, in order, and its options.
  Fields (*fields)(Options& options) = nullptr;
  // The names of the op's results, up to the first null.
  std::array<const char*, 3> results = {"result"};

  // Checks the operands, and returns the results' shapes, the cost and the way to run.
  OperatorOr (*plan)(Specs operands, const Options& options, const ResultLayout& layout,
                     const Cpu& cpu) = nullptr;
  // Returns how many operators a plan holds besides the op's own, for a first operand of this rank.
  int64_t (*phases)(const Options& options, int rank) = nullptr;

  // Tells the tracer where the rows come from, or returns false if the op mixes them. Calls are
  // batched only through ops that say so.
  bool (*trace_rows)(const Options& options, RowTracer& rows) = nullptr;
  // Tells the tracer what the op does with padding, along the axes that it does not keep apart.
  void (*trace_positions)(const Options& options, PositionTracer& positions) = nullptr;
  // Whether the result is 0 wherever either operand is, as long as the other is finite.
  bool (*multiplies)(const Options& options) = nullptr;

  // How the result should lie if the planner is free to choose. By default it is row-major.
  ResultLayout (*preferred_layout)(const Options& options, Specs operands) = nullptr;
  // Whether a caller's layout, other than row-major, can be given to `plan` for the first result
  // alone. By default it can.
  bool (*accepts_layout)(const ResultLayout& layout) = nullptr;

  // Lists the ways to compute the op's first result, bit for bit, as stages on `operand`, the best
  // first.
  std::vector<StageForm> (*as_stages)(const Options& options, Specs operands,
                                      int operand) = nullptr;

  // Returns the axis along which the op lays its operands side by side, if that is all it does. It
  // can then have each part computed in its place.
  int (*join_axis)(const Options& options) = nullptr;

  // Returns the scales, if the op only multiplies its first operand, int8, by them to give float32.
  std::optional<Quantization> (*as_scaling)(const Options& options, Specs operands) = nullptr;
  // Makes the op do that itself as it reads `operand`, or returns false.
  bool (*take_scaling)(Options& options, int operand, const Quantization& scaling) = nullptr;

  // Plans the op as a product that can hand its result over block by block, as rows and columns.
  BlockwiseProductOr (*plan_blockwise)(Specs operands, const Options& options,
                                       const Cpu& cpu) = nullptr;
  // Plans the op to take its one operand block by block from a product. `name_after_product` names
  // the fused pair.
  OperatorOr (*plan_after_product)(std::unique_ptr<const BlockwiseProduct> product,
                                   const Options& options, const Cpu& cpu) = nullptr;
  const char* name_after_product = nullptr;
};

}  // namespace tilewire
