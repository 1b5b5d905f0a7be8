// Describes the nodes whose ops are sent by name, as lists of arguments.
#include <array>
#include <span>
#include <string_view>
#include <variant>

#include "tilewire/client/graph.h"
#include "tilewire/client/internal/graph_state.h"
#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/tensor.h"

namespace tilewire {
namespace {

// Each of these is in the order of its enum.
constexpr std::array kCombines = {"replace", "add", "multiply", "maximum", "minimum"};
constexpr std::array kModes = {"nearest", "linear", "cubic"};
constexpr std::array kCoordinates = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",  "align_corners",
    "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn"};
constexpr std::array kRoundings = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};

// A number that is no enumerator has no name, which the server refuses.
template <typename Enum>
std::string_view NameOf(Enum choice, std::span<const char* const> names) {
  const auto index = static_cast<size_t>(choice);
  return index < names.size() ? names[index] : "";
}

// An argument without a value is left out.
struct Argument {
  using Value = std::variant<std::monostate, TensorView, bool, int, int64_t, double, Length, DType,
                             std::string_view, Dims, std::vector<double>, std::vector<Length>>;

  Argument(const char* key, Value given) : name(key), value(std::move(given)) {}
  template <typename T>
  Argument(const char* key, const std::optional<T>& given)
      : name(key), value(given ? Value(*given) : Value()) {}

  const char* name;
  Value value;
};

template <typename T>
Argument::Value UnlessEmpty(const std::vector<T>& list) {
  return list.empty() ? Argument::Value() : Argument::Value(list);
}

void SetLength(const Length& length, v1::Argument& message) {
  if (length.formula.empty()) return message.set_integer(length.number);
  message.set_formula(length.formula);
}

void SetLengths(const std::vector<Length>& lengths, v1::Argument& message) {
  for (const Length& length : lengths) {
    message.mutable_formulas()->add_values(length.formula.empty() ? absl::StrCat(length.number)
                                                                  : length.formula);
  }
}

absl::Status Describe(const Argument& argument, internal::Binder& binder, v1::Argument& message) {
  absl::Status status;
  message.set_name(argument.name);
  std::visit(Overloaded{[](std::monostate) {},
                        [&](const TensorView& x) {
                          status = binder.Bind(argument.name, x, message.mutable_tensor());
                        },
                        [&](bool flag) { message.set_flag(flag); },
                        [&](int integer) { message.set_integer(integer); },
                        [&](int64_t integer) { message.set_integer(integer); },
                        [&](double real) { message.set_real(real); },
                        [&](const Length& length) { SetLength(length, message); },
                        [&](DType dtype) { message.set_dtype(wire::ToProto(dtype)); },
                        [&](std::string_view text) { message.set_text(std::string(text)); },
                        [&](const Dims& list) {
                          wire::Assign(list, message.mutable_integers()->mutable_values());
                        },
                        [&](const std::vector<double>& list) {
                          wire::Assign(list, message.mutable_reals()->mutable_values());
                        },
                        [&](const std::vector<Length>& list) { SetLengths(list, message); }},
             argument.value);
  return status;
}

TensorView AddNamed(internal::GraphState& graph, const char* op,
                    const std::vector<Argument>& arguments) {
  return graph.AddNode(op, [&](internal::Binder& binder, v1::Node& node) {
    v1::NamedOp& named = *node.mutable_named();
    named.set_name(op);
    for (const Argument& argument : arguments) {
      if (std::holds_alternative<std::monostate>(argument.value)) continue;
      TW_RETURN_IF_ERROR(Describe(argument, binder, *named.add_arguments()));
    }
    return absl::OkStatus();
  });
}

std::vector<Argument> ReduceArguments(const TensorView& x, DimSpan axes, bool keep_axes) {
  return {{"axes", Dims(axes.begin(), axes.end())}, {"keep_axes", keep_axes}, {"x", x}};
}

}  // namespace

TensorView GraphBuilder::Unary(const char* op, const TensorView& x) {
  return AddNamed(*state_, op, {{"x", x}});
}

TensorView GraphBuilder::Pairwise(const char* op, const Term& a, const Term& b) {
  return AddNamed(*state_, op, {{"a", a.view}, {"b", b.view}});
}

TensorView GraphBuilder::Astype(const TensorView& x, DType dtype) {
  return AddNamed(*state_, "astype", {{"x", x}, {"dtype", dtype}});
}

TensorView GraphBuilder::LogicalNot(const TensorView& x) {
  static constexpr bool kFalse = false;
  return Equal(x, TensorRef(&kFalse, {}));
}

TensorView GraphBuilder::Where(const TensorView& condition, const Term& a, const Term& b) {
  return AddNamed(*state_, "where", {{"condition", condition}, {"a", a.view}, {"b", b.view}});
}

TensorView GraphBuilder::Gather(const TensorView& x, const TensorView& indices, int axis) {
  return AddNamed(*state_, "gather", {{"x", x}, {"indices", indices}, {"axis", axis}});
}

TensorView GraphBuilder::GatherElements(const TensorView& x, const TensorView& indices, int axis) {
  return AddNamed(*state_, "gather_elements", {{"x", x}, {"indices", indices}, {"axis", axis}});
}

TensorView GraphBuilder::GatherNd(const TensorView& x, const TensorView& indices, int batch_axes) {
  return AddNamed(*state_, "gather_nd",
                  {{"x", x}, {"indices", indices}, {"batch_axes", batch_axes}});
}

TensorView GraphBuilder::ScatterNd(const TensorView& x, const TensorView& indices,
                                   const TensorView& updates, Combine combine) {
  return AddNamed(*state_, "scatter_nd",
                  {{"x", x},
                   {"indices", indices},
                   {"updates", updates},
                   {"combine", NameOf(combine, kCombines)}});
}

TensorView GraphBuilder::ScatterElements(const TensorView& x, const TensorView& indices,
                                         const TensorView& updates, int axis, Combine combine) {
  return AddNamed(*state_, "scatter_elements",
                  {{"x", x},
                   {"indices", indices},
                   {"updates", updates},
                   {"axis", axis},
                   {"combine", NameOf(combine, kCombines)}});
}

TensorView GraphBuilder::Tril(const TensorView& x, const Length& diagonal) {
  return AddNamed(*state_, "triangle", {{"x", x}, {"diagonal", diagonal}});
}

TensorView GraphBuilder::Triu(const TensorView& x, const Length& diagonal) {
  return AddNamed(*state_, "triangle", {{"x", x}, {"diagonal", diagonal}, {"upper", true}});
}

TensorView GraphBuilder::ReduceMax(const TensorView& x, DimSpan axes, bool keep_axes) {
  return AddNamed(*state_, "reduce_max", ReduceArguments(x, axes, keep_axes));
}

TensorView GraphBuilder::ReduceMin(const TensorView& x, DimSpan axes, bool keep_axes) {
  return AddNamed(*state_, "reduce_min", ReduceArguments(x, axes, keep_axes));
}

TensorView GraphBuilder::ReduceSum(const TensorView& x, DimSpan axes, bool keep_axes) {
  return AddNamed(*state_, "reduce_sum", ReduceArguments(x, axes, keep_axes));
}

TensorView GraphBuilder::ReduceMean(const TensorView& x, DimSpan axes, bool keep_axes) {
  return AddNamed(*state_, "reduce_mean", ReduceArguments(x, axes, keep_axes));
}

TensorView GraphBuilder::ReduceProd(const TensorView& x, DimSpan axes, bool keep_axes) {
  return AddNamed(*state_, "reduce_prod", ReduceArguments(x, axes, keep_axes));
}

TensorView GraphBuilder::Argmax(const TensorView& x, int axis, bool keep_axes, bool last) {
  return AddNamed(*state_, "argmax",
                  {{"x", x}, {"axis", axis}, {"keep_axes", keep_axes}, {"last", last}});
}

TensorView GraphBuilder::Argmin(const TensorView& x, int axis, bool keep_axes, bool last) {
  return AddNamed(*state_, "argmin",
                  {{"x", x}, {"axis", axis}, {"keep_axes", keep_axes}, {"last", last}});
}

TensorView GraphBuilder::Cumsum(const TensorView& x, int axis, bool exclusive, bool reverse) {
  return AddNamed(*state_, "cumsum",
                  {{"x", x}, {"axis", axis}, {"exclusive", exclusive}, {"reverse", reverse}});
}

TensorView GraphBuilder::LogSoftmax(const TensorView& x, int axis) {
  return AddNamed(*state_, "log_softmax", {{"x", x}, {"axis", axis}});
}

TensorView GraphBuilder::RmsNorm(const TensorView& x, const std::optional<TensorView>& scale,
                                 int axis, double epsilon) {
  return AddNamed(*state_, "rms_norm",
                  {{"x", x}, {"scale", scale}, {"axis", axis}, {"epsilon", epsilon}});
}

TensorView GraphBuilder::GroupNorm(const TensorView& x, int64_t groups,
                                   const std::optional<TensorView>& scale,
                                   const std::optional<TensorView>& bias, double epsilon) {
  return AddNamed(
      *state_, "group_norm",
      {{"x", x}, {"scale", scale}, {"bias", bias}, {"groups", groups}, {"epsilon", epsilon}});
}

TensorView GraphBuilder::LpNorm(const TensorView& x, int axis, int p, double epsilon) {
  return AddNamed(*state_, "lp_norm", {{"x", x}, {"axis", axis}, {"p", p}, {"epsilon", epsilon}});
}

TensorView GraphBuilder::Einsum(const std::string& equation,
                                const std::vector<TensorView>& operands) {
  std::vector<Argument> arguments = {{"equation", std::string_view(equation)}};
  for (const TensorView& operand : operands) arguments.emplace_back("operands", operand);
  return AddNamed(*state_, "einsum", arguments);
}

TensorView GraphBuilder::Resize(const TensorView& x, const Resampling& resampling) {
  return AddNamed(*state_, "resize",
                  {{"x", x},
                   {"axes", resampling.axes},
                   {"sizes", UnlessEmpty(resampling.sizes)},
                   {"scales", UnlessEmpty(resampling.scales)},
                   {"region", UnlessEmpty(resampling.region)},
                   {"mode", NameOf(resampling.mode, kModes)},
                   {"coordinates", NameOf(resampling.coordinates, kCoordinates)},
                   {"rounding", NameOf(resampling.rounding, kRoundings)},
                   {"cubic_coefficient", resampling.cubic_coefficient},
                   {"exclude_outside", resampling.exclude_outside},
                   {"antialias", resampling.antialias},
                   {"outside_value", resampling.outside_value}});
}

TensorView GraphBuilder::Attention(const TensorView& q, const TensorView& k, const TensorView& v,
                                   const AttentionScores& scores) {
  return AddNamed(*state_, "attention",
                  {{"q", q},
                   {"k", k},
                   {"v", v},
                   {"mask", scores.mask},
                   {"bias", scores.bias},
                   {"scale", scores.scale},
                   {"causal", scores.causal},
                   {"causal_offset", scores.causal_offset},
                   {"mask_value", scores.mask_value},
                   {"softcap", scores.softcap},
                   {"zero_masked_rows", scores.zero_masked_rows}});
}

TensorView GraphBuilder::Rotary(const TensorView& x, const TensorView& cos, const TensorView& sin,
                                bool interleaved) {
  return AddNamed(*state_, "rotary",
                  {{"x", x}, {"cos", cos}, {"sin", sin}, {"interleaved", interleaved}});
}

TensorView GraphBuilder::Arange(const Length& start, const Length& stop, const Length& step,
                                DType dtype) {
  return AddNamed(*state_, "arange",
                  {{"start", start}, {"stop", stop}, {"step", step}, {"dtype", dtype}});
}

}  // namespace tilewire
