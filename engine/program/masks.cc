#include "tilewire/engine/program/masks.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <span>
#include <utility>

namespace tilewire {
namespace {

// Copies the nodes that the graph's own read from `source`, and has its own read those.
void CopyWhatIsRead(const Graph& source, Graph& graph) {
  std::vector<int> copies(source.nodes.size(), -1);
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (size_t operand = 0; operand < graph.nodes[node].operands.size(); ++operand) {
      const Value value = graph.nodes[node].operands[operand].value;
      if (value.is_input()) continue;
      if (copies[value.node] < 0) {
        copies[value.node] = static_cast<int>(graph.nodes.size());
        graph.nodes.push_back(source.nodes[value.node]);
      }
      graph.nodes[node].operands[operand].value.node = copies[value.node];
    }
  }
}

// Raises each row's length to the last position that counts in any of its lines.
template <typename T, typename Counts>
void Lengthen(std::span<const T> mask, int64_t positions, int64_t if_none, Counts counts,
              std::vector<int64_t>& lengths) {
  const int64_t lines = std::ssize(mask) / positions;
  for (int64_t line = 0; line < lines; ++line) {
    int64_t end = positions;
    while (end > 0 && !counts(mask[line * positions + end - 1])) --end;
    int64_t& length = lengths[line / (lines / std::ssize(lengths))];
    length = std::max(length, end == 0 ? if_none : end);
  }
}

}  // namespace

std::shared_ptr<const Graph> MaskGraph(const Graph& graph, const Positions& positions) {
  auto masks = std::make_shared<Graph>(Graph{.declarations = graph.declarations});
  for (const Positions::Mask& mask : positions.masks) {
    Use use = graph.nodes[mask.node].operands[mask.operand];
    Dims order(mask.rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + mask.axis, order.begin() + mask.axis + 1, order.end());
    use.steps.emplace_back(PermuteStep{std::move(order)});
    masks->outputs.push_back({"mask", {Value::Result(static_cast<int>(masks->nodes.size()))}});
    const DType dtype = mask.hiding == Hiding::kLowScore ? DType::kFloat32 : DType::kBool;
    masks->nodes.push_back({"", AsTypeOptions{dtype}, {std::move(use)}});
  }
  CopyWhatIsRead(graph, *masks);
  return masks;
}

// A query that has all its keys hidden attends to them all, padding included.
std::vector<int64_t> RealLengths(const Positions& positions, int64_t rows,
                                 absl::Span<const ResultSpec> specs,
                                 absl::Span<std::byte* const> masks) {
  std::vector<int64_t> lengths(rows, positions.least);
  for (size_t i = 0; i < masks.size(); ++i) {
    const Hiding hiding = positions.masks[i].hiding;
    const int64_t count = specs[i].tensor.shape().back();
    const auto size = static_cast<size_t>(specs[i].tensor.view.size());
    if (hiding == Hiding::kLowScore) {
      Lengthen(
          std::span(reinterpret_cast<const float*>(masks[i]), size), count, count,
          [](float bias) { return !(bias <= kHidingScore); }, lengths);
    } else {
      Lengthen(
          std::span<const std::byte>(masks[i], size), count,
          hiding == Hiding::kZeroTerm ? 0 : count,
          [](std::byte is_true) { return is_true != std::byte{0}; }, lengths);
    }
  }
  return lengths;
}

}  // namespace tilewire
