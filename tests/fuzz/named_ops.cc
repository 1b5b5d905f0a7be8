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

std::string DrawEquation(Choices& choices) {
  if (!choices.Wild())
    return choices.Pick({"...i->...", "...ii->i...", "...ij,...kj", "...,...->"});
  std::string equation;
  for (int words = choices.Index(12); words > 0; --words) {
    equation += choices.Pick({"i", "j", "K", ",", "...", "->", ".", " ", "\xc3\xa9"});
  }
  return equation;
}

// A further operand is mostly like the first, or has the same shape but for its last axis.
v1::Tensor DrawOperand(Choices& choices, std::string_view name, const Value& x) {
  Dims shape = x.shape;
  if (!shape.empty() && choices.OneIn(3)) shape.back() = choices.Int(0, 2);
  if (name == "indices")
    return DrawTensor(choices, {choices.Pick({DType::kInt32, DType::kInt64}), shape});
  return DrawTensor(choices, {name == "mask" ? DType::kBool : x.dtype, shape});
}

void DrawArgument(Choices& choices, const Field& field, const Value& x, v1::Argument& argument) {
  const int64_t rank = std::ssize(x.shape);
  const auto length = [&] { return choices.Wild() ? choices.Extreme() : choices.Length(); };
  const auto real = [&] {
    return choices.Wild() ? choices.ExtremeReal() : choices.Pick({0.5, 2.0});
  };
  std::visit(
      Overloaded{
          [&](bool*) { argument.set_flag(choices.OneIn(2)); },
          [&](int*) { argument.set_integer(choices.Int(-1, rank)); },
          [&](int64_t*) { argument.set_integer(length()); },
          [&](double*) { argument.set_real(real()); },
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
          [&](std::optional<double>*) { argument.set_real(real()); },
          [&](const Choice& choice) {
            argument.set_text(choice.names[choices.Index(std::ssize(choice.names))]);
          },
          [&](std::string*) { argument.set_text(DrawEquation(choices)); },
          [&](std::vector<double>*) {
            for (int n = choices.Index(3); n >= 0; --n)
              argument.mutable_reals()->add_values(real());
          },
          [&](std::vector<LengthOption>*) {
            for (int n = choices.Index(2); n >= 0; --n) {
              argument.mutable_formulas()->add_values(DrawFormula(choices, length()));
            }
          },
          [&](const auto&) { *argument.mutable_tensor() = DrawOperand(choices, field.name, x); },
      },
      field.target);
}

}  // namespace

v1::NamedOp DrawNamedOp(Choices& choices, const Value& x, const v1::Tensor& first) {
  const Op& op = DrawListedOp(choices);
  v1::NamedOp named;
  named.set_name(Name(op));
  for (const Field& field : FieldsOf(op)) {
    const bool repeats = std::holds_alternative<ManyOperands>(field.target);
    const bool is_operand = repeats || std::holds_alternative<OneOperand>(field.target);
    if (!is_operand && !field.is_required && choices.OneIn(3)) continue;
    v1::Argument& argument = *named.add_arguments();
    argument.set_name(field.name);
    if (is_operand && named.arguments_size() == 1) {
      *argument.mutable_tensor() = first;
    } else {
      DrawArgument(choices, field, x, argument);
    }
    if (repeats && choices.OneIn(2)) *named.add_arguments() = argument;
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
