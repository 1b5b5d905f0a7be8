#include "tilewire/engine/ops/einsum/equation.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr std::string_view kEllipsis = "...";

// Writes the ellipsis out as `axes` labels. They count down to 1, so that terms align at their end.
absl::StatusOr<std::string> Labels(std::string term, int64_t axes) {
  const size_t at = term.find(kEllipsis);
  if (at != std::string::npos) term.erase(at, kEllipsis.size());
  if (!std::ranges::all_of(term, absl::ascii_isalpha)) {
    return Invalid("equation: a term must be letters, with at most one \"...\"");
  }
  for (char label = 1; at != std::string::npos && label <= axes; ++label) term.insert(at, 1, label);
  return term;
}

// Without an arrow, the result has the ellipsis and then the letters that occur once, sorted.
std::string ImplicitResult(std::string all) {
  std::ranges::sort(all);
  std::string result(kEllipsis);
  std::ranges::copy_if(all, std::back_inserter(result), [&](char label) {
    return absl::ascii_isalpha(label) && std::ranges::equal_range(all, label).size() == 1;
  });
  return result;
}

}  // namespace

absl::StatusOr<Equation> ParseEquation(std::string_view text, absl::Span<const int> ranks) {
  std::string compact(text);
  std::erase(compact, ' ');
  const std::vector<std::string> sides = absl::StrSplit(compact, absl::MaxSplits("->", 1));
  const auto terms = static_cast<size_t>(std::ranges::count(sides[0], ',') + 1);
  if (terms != ranks.size()) {
    return Invalid("equation has ", terms, " terms for ", ranks.size(), " operands");
  }

  Equation equation;
  int64_t widest = 0;
  for (const absl::string_view term : absl::StrSplit(sides[0], ',')) {
    const size_t operand = equation.operands.size();
    TW_ASSIGN_OR_RETURN(const std::string letters, Labels(std::string(term), 0));
    const int64_t spare = ranks[operand] - std::ssize(letters);
    TW_ASSIGN_OR_RETURN(std::string labels, Labels(std::string(term), spare));
    if (std::ssize(labels) != ranks[operand]) {
      return Invalid("equation names ", letters.size(), " axes of operand ", operand,
                     ", which has ", ranks[operand]);
    }
    equation.operands.push_back(std::move(labels));
    widest = std::max(widest, spare);
  }

  const std::string all = absl::StrJoin(equation.operands, "");
  TW_ASSIGN_OR_RETURN(equation.result,
                      Labels(sides.size() > 1 ? sides[1] : ImplicitResult(all), widest));
  for (const char label : equation.result) {
    if (std::ranges::count(equation.result, label) > 1 || all.find(label) == std::string::npos) {
      return Invalid("equation: the result's ", std::string(1, label),
                     " must occur once there, and in an operand");
    }
  }
  return equation;
}

}  // namespace tilewire
