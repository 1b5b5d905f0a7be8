#include "tilewire/engine/program/lengths.h"

#include <algorithm>
#include <iterator>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/program/labels.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

struct NamedAxis {
  std::string_view name;
  int input;
  int axis;

  auto operator<=>(const NamedAxis&) const = default;
};

// Returns the named axes, sorted, so that the axes of one name are together.
std::vector<NamedAxis> NamedAxes(const Graph& graph) {
  std::vector<NamedAxis> axes;
  for (int input = 0; input < std::ssize(graph.declarations); ++input) {
    const std::vector<std::string>& names = graph.declarations[input].axis_names;
    for (int axis = 0; axis < std::ssize(names); ++axis) {
      if (!names[axis].empty()) axes.push_back({names[axis], input, axis});
    }
  }
  std::ranges::sort(axes);
  return axes;
}

std::string Describe(const InputDeclaration& declared, size_t axis) {
  const bool is_named = axis < declared.axis_names.size() && !declared.axis_names[axis].empty();
  return absl::StrCat("axis ", axis, is_named ? " (" + declared.axis_names[axis] + ")" : "");
}

absl::Status CheckInput(const InputDeclaration& declared, const TensorSpec& given) {
  const auto agree = [](int64_t wanted, int64_t length) {
    return wanted == -1 || wanted == length;
  };
  const auto [wanted, length] = std::ranges::mismatch(declared.shape, given.shape(), agree);
  const bool same_rank = declared.shape.size() == given.shape().size();
  const bool axis_differs = same_rank && wanted != declared.shape.end();
  if (declared.dtype == given.dtype && same_rank && !axis_differs) return absl::OkStatus();
  const std::string cause =
      axis_differs ? absl::StrCat("; ", Describe(declared, wanted - declared.shape.begin()), " is ",
                                  *length, ", not ", *wanted)
                   : "";
  return Invalid("the program takes ", Name(declared.dtype), " ", ToString(declared.shape),
                 ", but the tensor is ", Name(given.dtype), " ", ToString(given.shape()), cause);
}

absl::Status CheckDeclaration(const InputDeclaration& declared) {
  if (std::ranges::any_of(declared.shape, [](int64_t length) { return length < -1; })) {
    return Invalid("shape ", ToString(declared.shape), " has a length below -1");
  }
  if (!declared.axis_names.empty() && declared.axis_names.size() != declared.shape.size()) {
    return Invalid("there are ", declared.axis_names.size(), " axis_names for the shape ",
                   ToString(declared.shape));
  }
  for (const std::string& name : declared.axis_names) {
    if (!name.empty()) TW_RETURN_IF_ERROR(CheckLengthName(name));
  }
  return absl::OkStatus();
}

absl::Status CheckUse(const Use& use, absl::Span<const NamedLength> names) {
  for (const ViewStep& step : use.steps) {
    for (const std::string& formula : FormulasOf(step)) {
      if (!formula.empty()) TW_RETURN_IF_ERROR(CheckFormula(formula, names));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNode(const Node& node, absl::Span<const NamedLength> names) {
  for (int operand = 0; operand < std::ssize(node.operands); ++operand) {
    const absl::Status status = CheckUse(node.operands[operand], names);
    if (!status.ok()) return Annotate(status, OperandName(node.op, operand));
  }
  for (const Field& field : FormulaFields(node.op)) {
    const std::string& formula = std::get<LengthOption*>(field.target)->formula;
    TW_RETURN_IF_ERROR(Annotate(CheckFormula(formula, names), field.name));
  }
  return absl::OkStatus();
}

absl::Status CheckInputCount(const Graph& graph, absl::Span<const TensorSpec> inputs) {
  if (graph.declarations.size() <= inputs.size()) return absl::OkStatus();
  return Invalid("there are ", inputs.size(), " inputs, but ", graph.declarations.size(),
                 " are declared");
}

}  // namespace

absl::StatusOr<std::vector<NamedLength>> BindLengths(const Graph& graph,
                                                     absl::Span<const TensorSpec> inputs) {
  TW_RETURN_IF_ERROR(CheckInputCount(graph, inputs));
  std::vector<NamedLength> lengths;
  NamedAxis first = {};
  for (const NamedAxis& axis : NamedAxes(graph)) {
    const auto refuse = [&](const auto&... cause) {
      return Invalid(InputLabel(graph, axis.input), ": ",
                     Describe(graph.declarations[axis.input], axis.axis), cause...);
    };
    const Dims& shape = inputs[axis.input].shape();
    if (axis.axis >= std::ssize(shape)) return refuse(" is missing from ", ToString(shape));
    if (axis.name != first.name) {
      first = axis;
      lengths.push_back({axis.name, {shape[axis.axis]}});
    } else if (const int64_t known = lengths.back().value.length; shape[axis.axis] != known) {
      return refuse(" is ", shape[axis.axis], ", but it is ", known, " on axis ", first.axis,
                    " of ", InputLabel(graph, first.input));
    }
  }
  return lengths;
}

absl::Status CheckInputs(const Graph& graph, absl::Span<const TensorSpec> inputs) {
  TW_RETURN_IF_ERROR(CheckInputCount(graph, inputs));
  for (int input = 0; input < std::ssize(graph.declarations); ++input) {
    const absl::Status status = CheckInput(graph.declarations[input], inputs[input]);
    if (!status.ok()) return Annotate(status, InputLabel(graph, input));
  }
  return absl::OkStatus();
}

absl::Status CheckFormulas(const Graph& graph) {
  for (int input = 0; input < std::ssize(graph.declarations); ++input) {
    const absl::Status status = CheckDeclaration(graph.declarations[input]);
    if (!status.ok()) return Annotate(status, InputLabel(graph, input));
  }
  std::vector<NamedLength> names;
  for (const NamedAxis& axis : NamedAxes(graph)) names.push_back({axis.name});
  for (const Node& node : graph.nodes) {
    const absl::Status status = CheckNode(node, names);
    if (!status.ok()) return Annotate(status, Label(node));
  }
  for (const Output& output : graph.outputs) {
    const absl::Status status = CheckUse(output.use, names);
    if (!status.ok()) return Annotate(status, Label(output));
  }
  return absl::OkStatus();
}

}  // namespace tilewire
