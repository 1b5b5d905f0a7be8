// A planned op: checked, sized and ready to run any number of times.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/engine/runtime/context.h"
#include "tilewire/engine/runtime/operand.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

struct OperatorInfo {
  // The algorithm's name, such as "gemm" or "winograd_f4".
  const char* algorithm = "";
  absl::InlinedVector<ResultSpec, 1> results;
  int64_t scratch_bytes = 0;
  // The number of arithmetic operations, in which a multiply-add counts as two.
  int64_t operations = 0;
  // The most threads that a run uses.
  int threads = 1;
  // Each element of an add stage's tensor is read once, before that element of the result is
  // stored. So, as the one exception to Run's rule, the result may lie exactly over that tensor.
  bool adds_in_place = false;
  // The algorithm adds up distant rows, so one row's infinity would spoil another's result.
  bool mixes_rows = false;
  // The operand, if any, whose Operand::original the operator sees to itself.
  int packed_operand = -1;
};

// Planning does all the checking, and takes time and memory in proportion to the description, not
// to the tensors. A run fails only by cancellation or on its data: with OUT_OF_RANGE if an integer
// overflows, and with INVALID_ARGUMENT if an operand holds what the op cannot take.
class Operator {
 public:
  virtual ~Operator() = default;

  virtual const OperatorInfo& info() const = 0;

  // `results` holds the start of each result's storage, which overlaps no operand and is never
  // read. Several threads may run one operator at once, each with its own scratch.
  virtual absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                           const Context& context) const = 0;
};

using OperatorOr = absl::StatusOr<std::unique_ptr<const Operator>>;

// common/definition.h defines this.
template <typename Options>
struct OpDefinition;

}  // namespace tilewire
