// The fields of an op: its operands and options, by the names that requests give them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/tensor/formula.h"
#include "tilewire/engine/tensor/quantization.h"
#include "tilewire/engine/tensor/window.h"

namespace tilewire {

// The next operand.
struct OneOperand {};
// The next operand, if it is given.
struct OptionalOperand {
  bool* is_given;
};
// All the further operands, of which there is at least one.
struct ManyOperands {};
// An operand that holds a list in place of an option. It comes after the kinds of operand above.
struct ListOperand {
  std::optional<int>* position;
};

// An enumeration, with the name of each value.
struct Choice {
  template <typename Enum>
  Choice(Enum& option, std::span<const char* const> value_names)
      : value(reinterpret_cast<uint8_t*>(&option)), names(value_names) {
    static_assert(sizeof(Enum) == sizeof(uint8_t));
  }

  uint8_t* value;
  std::span<const char* const> names;
};

struct Field {
  using Target =
      std::variant<OneOperand, OptionalOperand, ManyOperands, ListOperand, Choice, bool*, int*,
                   int64_t*, double*, std::optional<double>*, DType*, Math*, Scalar*, Dims*,
                   std::vector<int32_t>*, std::vector<double>*, std::string*, LengthOption*,
                   std::vector<LengthOption>*, Tiling*, Window*, Quantization*,
                   std::optional<Quantization>*, std::vector<Stage>*>;

  const char* name;
  Target target = OneOperand{};
  // The option has no default.
  bool is_required = false;
};

inline constexpr bool kRequired = true;

using Fields = absl::InlinedVector<Field, 10>;

}  // namespace tilewire
