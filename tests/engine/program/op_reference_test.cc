// Writes the table of docs/ops.md from the list of ops, and checks that the page has it.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "absl/strings/str_join.h"
#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/tensor/overloaded.h"

namespace tilewire {
namespace {

// Empty for an operand.
std::string KindOf(const Field& field) {
  const auto with_default = [&](const char* kind, const auto& value) {
    return field.is_required ? kind : absl::StrCat(kind, ", default ", value);
  };
  return std::visit(
      Overloaded{
          [](const Choice& choice) { return absl::StrJoin(choice.names, " or "); },
          [](bool*) -> std::string { return "flag"; },
          [&](int* value) { return with_default("integer", *value); },
          [&](int64_t* value) { return with_default("integer", *value); },
          [&](double* value) { return with_default("real", *value); },
          [&](DType* value) { return with_default("dtype", Name(*value)); },
          [&](LengthOption* length) { return with_default("integer or formula", length->value); },
          [](std::optional<double>*) -> std::string { return "real"; },
          [](std::string*) -> std::string { return "text"; },
          [](std::vector<double>*) -> std::string { return "reals"; },
          [](std::vector<LengthOption>*) -> std::string { return "integers or formulas"; },
          [](Dims*) -> std::string { return "integers"; },
          [](std::vector<int32_t>*) -> std::string { return "integers"; },
          [](const auto&) { return std::string(); },
      },
      field.target);
}

std::string RowOf(const Op& op) {
  std::vector<std::string> operands;
  std::vector<std::string> options;
  for (const Field& field : FieldsOf(op)) {
    const std::string name = absl::StrCat("`", field.name, "`");
    const std::string kind = KindOf(field);
    std::visit(
        Overloaded{
            [&](OneOperand) { operands.push_back(name); },
            [&](ManyOperands) { operands.push_back(name + " (one or more)"); },
            [&](OptionalOperand) { operands.push_back(name + " (optional)"); },
            [&](ListOperand) { operands.push_back(name + " (optional)"); },
            [&](const auto&) { options.push_back(kind.empty() ? name : name + " (" + kind + ")"); },
        },
        field.target);
  }
  return absl::StrCat("| `", Name(op), "` | ", NameAndSummary(op).summary, " | ",
                      absl::StrJoin(operands, ", "), " | ", absl::StrJoin(options, ", "), " | ",
                      absl::StrJoin(ResultNames(op), ", "), " |\n");
}

TEST(OpReference, ListsEveryOpAsItIsDefined) {
  constexpr char kHeader[] = "| Op | What it computes | Operands | Options | Results |\n";
  std::vector<std::string> rows;
  for (const Op& op : AllOps()) rows.push_back(RowOf(op));
  std::ranges::sort(rows);

  std::stringstream stream;
  stream << std::ifstream(TILEWIRE_OP_REFERENCE).rdbuf();
  const std::string page = stream.str();
  ASSERT_NE(page.find(kHeader), std::string::npos);
  const std::string expected = absl::StrCat(page.substr(0, page.find(kHeader)), kHeader,
                                            "|---|---|---|---|---|\n", absl::StrJoin(rows, ""));
  if (std::getenv("TILEWIRE_WRITE_DOCS") != nullptr) {
    std::ofstream(TILEWIRE_OP_REFERENCE) << expected;
  } else {
    EXPECT_EQ(page, expected)
        << "Set TILEWIRE_WRITE_DOCS=1 and run this test to rewrite the table.";
  }
}

}  // namespace
}  // namespace tilewire
