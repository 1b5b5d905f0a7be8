// Formulas of named lengths, alone and in view steps.
#include "tilewire/engine/tensor/formula.h"

#include <gmock/gmock.h>

#include "tilewire/engine/tensor/view.h"

namespace tilewire {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr NamedLength kNames[] = {{"batch", {3, Growth::kProportional}}, {"length", {10}}};

absl::StatusOr<FormulaValue> Evaluate(std::string_view formula) {
  return EvaluateFormula(formula, {kNames, {4, 6}, /*row_axis=*/0});
}

std::string ErrorOf(std::string_view formula) {
  return std::string(Evaluate(formula).status().message());
}

TEST(Formulas, FollowPythonsArithmetic) {
  const std::pair<const char*, int64_t> cases[] = {
      {"length", 10},        {" 2 + batch * length ", 32}, {"(2 + batch) * length", 50},
      {"length - 4 - 1", 5}, {"length // 3 * 2", 6},       {"-length // 3", -4},
      {"length // -3", -4},  {"-length // -3", 3},         {"length // -1", -10},
      {"min(length, 7)", 7}, {"max(batch - 5, 0)", 0},     {"shape[1] * shape[-2]", 24}};
  for (const auto& [formula, length] : cases) {
    ASSERT_EQ(ErrorOf(formula), "") << formula;
    EXPECT_EQ(Evaluate(formula)->length, length) << formula;
  }
}

TEST(Formulas, KnowHowTheyGrowWithTheRows) {
  for (const char* formula : {"length // 2", "shape[1] + 1"}) {
    EXPECT_EQ(Evaluate(formula)->growth, Growth::kNone) << formula;
  }
  for (const char* formula : {"batch", "12 * batch * length", "shape[0] + batch"}) {
    EXPECT_EQ(Evaluate(formula)->growth, Growth::kProportional) << formula;
  }
  for (const char* formula : {"batch + 1", "batch * batch", "batch // 2", "min(batch, 8)"}) {
    EXPECT_EQ(Evaluate(formula)->growth, Growth::kOther) << formula;
  }
}

TEST(Formulas, NameWhatIsWrongWithThem) {
  EXPECT_EQ(ErrorOf("width"), "formula \"width\": no axis of an input is called \"width\"");
  EXPECT_THAT(ErrorOf("length / 2"), HasSubstr("expected an operator at \"/ 2\""));
  EXPECT_THAT(ErrorOf("min(1"), HasSubstr("expected , at the end"));
  EXPECT_THAT(ErrorOf(""), HasSubstr("expected a number or a name"));
  EXPECT_THAT(ErrorOf("1 // (batch - 3)"), HasSubstr("divides by 0"));
  EXPECT_THAT(ErrorOf("9223372036854775807 + 1"), HasSubstr("overflows"));
  EXPECT_THAT(ErrorOf("(-9223372036854775807 - 1) // -1"), HasSubstr("overflows"));
  EXPECT_THAT(ErrorOf("9223372036854775808"), HasSubstr("is no int64"));
  EXPECT_THAT(ErrorOf("shape[2]"), HasSubstr("axis 2"));
  EXPECT_THAT(ErrorOf(std::string(1000, '(')), HasSubstr("nested"));
  EXPECT_THAT(ErrorOf(std::string(2000, '1')), HasSubstr("2000 bytes"));
}

TEST(Formulas, AreCheckedWithoutTheirLengths) {
  EXPECT_TRUE(CheckFormula("shape[5] // (batch - 3)", kNames).ok());
  EXPECT_FALSE(CheckFormula("batch +", kNames).ok());
  EXPECT_FALSE(CheckFormula("width", kNames).ok());
}

TEST(Formulas, ReplaceTheNumbersOfViewSteps) {
  const auto apply = [](const ViewStep& step) { return View({3, 20}).Apply(step, kNames); };
  EXPECT_THAT(apply(ReshapeStep{{0, 2, 0}, {"batch", "", "length"}})->shape(),
              ElementsAre(3, 2, 10));
  EXPECT_THAT(apply(ExpandStep{{0, -1, -1}, {"length", "", ""}})->shape(), ElementsAre(10, 3, 20));
  EXPECT_THAT(apply(SliceStep{{{}, {}}, {"", "", "-length", "-batch"}})->shape(),
              ElementsAre(3, 7));
  EXPECT_THAT(apply(PadStep{{{1, 0}, {}}, {}, {"", "batch", "", ""}})->shape(), ElementsAre(7, 20));
  EXPECT_THAT(apply(ReshapeStep{{0}, {"batch - 4"}}).status().ToString(), HasSubstr("negative"));
  EXPECT_THAT(apply(SliceStep{{{}}, {"1"}}).status().ToString(), HasSubstr("1 formulas for"));
}

}  // namespace
}  // namespace tilewire
