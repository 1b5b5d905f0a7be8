#include "tilewire/engine/tensor/index_expression.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tilewire {
namespace {

// An expression for the index on each axis of a layer.
using Indices = std::vector<std::string>;

std::string Literal(double value) {
  if (std::isnan(value)) return "0.0 / 0.0";
  if (std::isinf(value)) return value > 0 ? "1.0 / 0.0" : "-1.0 / 0.0";
  std::array<char, 32> buffer{};
  const std::string text(buffer.begin(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

// The indices in `layer` of the row-major position in the variable `position`.
Indices Unravel(const Layer& layer, const std::string& position) {
  Indices indices;
  const Dims weights = RowMajorStrides(layer.shape);
  for (size_t axis = 0; axis < layer.shape.size(); ++axis) {
    std::string index = position;
    if (weights[axis] > 1) absl::StrAppend(&index, " / ", weights[axis]);
    if (axis > 0) absl::StrAppend(&index, " % ", layer.shape[axis]);
    indices.push_back(index == position ? index : absl::StrCat("(", index, ")"));
  }
  return indices;
}

std::string Position(const Layer& layer, const Indices& indices) {
  std::string sum = layer.offset == 0 ? "" : absl::StrCat(layer.offset);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const int64_t stride = layer.strides[axis];
    if (stride == 0 || layer.shape[axis] == 1) continue;
    if (stride < 0) sum += sum.empty() ? "-" : " - ";
    if (stride > 0 && !sum.empty()) sum += " + ";
    if (std::abs(stride) != 1) absl::StrAppend(&sum, std::abs(stride), " * ");
    sum += indices[axis];
  }
  return sum.empty() ? "0" : sum;
}

std::string Condition(const Layer& layer, const Indices& indices) {
  std::vector<std::string> terms;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const auto [begin, end] = layer.valid[axis];
    if (begin == end && layer.shape[axis] > 0) return "0";
    if (begin > 0) terms.push_back(absl::StrCat(indices[axis], " >= ", begin));
    if (end < layer.shape[axis]) terms.push_back(absl::StrCat(indices[axis], " < ", end));
  }
  return terms.empty() ? "1" : absl::StrJoin(terms, " && ");
}

}  // namespace

std::string IndexExpression(const View& view) {
  const absl::Span<const Layer> layers = view.layers();
  Indices indices;
  for (int axis = 0; axis < view.rank(); ++axis) indices.push_back(absl::StrCat("i", axis));

  std::string code = absl::StrCat("int valid = ", Condition(layers.back(), indices), ";\n",
                                  "double fill = ", Literal(ToDouble(layers.back().fill)), ";\n");
  bool padded = layers.back().padded();
  for (size_t level = layers.size() - 1; level > 0; --level) {
    const std::string name = absl::StrCat("p", level);
    const std::string position = Position(layers[level], indices);
    absl::StrAppend(&code, "int64_t ", name, " = ",
                    padded ? absl::StrCat("valid ? ", position, " : 0") : position, ";\n");
    const Layer& below = layers[level - 1];
    indices = Unravel(below, name);
    if (!below.padded()) continue;
    padded = true;
    absl::StrAppend(&code, "if (valid) fill = ", Literal(ToDouble(below.fill)), ";\n",
                    "valid = valid && ", Condition(below, indices), ";\n");
  }
  return absl::StrCat(code, "int64_t index = ", Position(layers.front(), indices), ";\n");
}

}  // namespace tilewire
