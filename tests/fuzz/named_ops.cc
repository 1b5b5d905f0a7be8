#include "tilewire/tests/fuzz/named_ops.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/v1/program.pb.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::fuzz {
namespace {

const Op& DrawListedOp(Choices& choices) {
  std::vector<const Op*> named;
  for (const Op& op : AllOps()) {
    if (v1::Node::descriptor()->FindFieldByName(Name(op)) == nullptr) named.push_back(&op);
  }
  return *named[choices.Index(std::ssize(named))];
}

void DrawArgument(Choices& choices, const Field& field, const Value& x, v1::Argument& argument) {
  const int64_t rank = std::ssize(x.shape);
  const auto length = [&] { return choices.Wild() ? choices.Extreme() : choices.Length(); };
  std::visit(Overloaded{
                 [&](bool*) { argument.set_flag(choices.OneIn(2)); },
                 [&](int*) { argument.set_integer(choices.Int(-1, rank)); },
                 [&](int64_t*) { argument.set_integer(length()); },
                 [&](double*) { argument.set_real(choices.Wild() ? choices.ExtremeReal() : 0.5); },
                 [&](DType*) { argument.set_dtype(wire::ToProto(DrawPlainType(choices))); },
                 [&](Dims*) {
                   Dims axes = choices.Permutation(rank);
                   axes.resize(choices.Index(rank + 1));
                   wire::Assign(axes, argument.mutable_integers()->mutable_values());
                 },
                 [&](LengthOption*) {
                   const int64_t value = length();
                   if (choices.OneIn(2)) return argument.set_formula(DrawFormula(choices, value));
                   argument.set_integer(value);
                 },
                 [&](const auto&) {
                   *argument.mutable_tensor() = DrawTensor(choices, {x.dtype, x.shape});
                 },
             },
             field.target);
}

}  // namespace

v1::NamedOp DrawNamedOp(Choices& choices, const Value& x, const v1::Tensor& first) {
  const Op& op = DrawListedOp(choices);
  v1::NamedOp named;
  named.set_name(Name(op));
  for (const Field& field : FieldsOf(op)) {
    const bool is_operand = std::holds_alternative<OneOperand>(field.target);
    if (!is_operand && !field.is_required && choices.OneIn(3)) continue;
    v1::Argument& argument = *named.add_arguments();
    argument.set_name(field.name);
    if (is_operand && named.arguments_size() == 1) {
      *argument.mutable_tensor() = first;
    } else {
      DrawArgument(choices, field, x, argument);
    }
  }
  return named;
}

std::string DrawFormula(Choices& choices, int64_t value) {
  if (!choices.Wild()) return absl::StrCat("min((", value, " * 3 + 1) // 3, ", value, ")");
  std::string formula;
  for (int words = choices.Index(12); words > 0; --words) {
    formula += choices.OneIn(3) ? std::to_string(choices.Extreme())
                                : choices.Pick({"+", "-", "*", "//", "(", ")", "max(", ",",
                                                "shape[0]", "shape[", "]", "batch", " "});
  }
  return formula;
}

}  // namespace tilewire::fuzz
