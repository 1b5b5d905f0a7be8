// What every op of the list must do. Its operands and options are drawn blindly from its fields,
// and the draws that its planner accepts are kept, so a new op is tested without a line here.
#include <gmock/gmock.h>

#include <algorithm>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

using enum DType;

constexpr DType kTypes[] = {kFloat32, kFloat32, kFloat64, kFloat16, kBFloat16, kInt8,
                            kUInt8,   kInt16,   kInt32,   kInt32,   kUInt64,   kBool};

constexpr const char* kEquations[] = {"...i->...", "...ii->...i",  "i...j,j...->i...",
                                      "...i,...i", "ij,jk,kl->il", "bij,bkj->bki"};

enum class Size : uint8_t { kSmall, kEmpty, kLarge };

struct Case {
  Op op;
  std::vector<TensorSpec> operands;
  std::vector<std::string_view> names;  // The field of each operand.
};

// Most lengths are the same, which makes operands fit together often enough.
class CaseDrawer {
 public:
  CaseDrawer(Random& random, Size size)
      : random_(random),
        size_(size),
        dtype_(random.Pick(kTypes)),
        usual_(random.Int(1, 5)),
        rank_(random.Int(0, 5)) {}

  Case Draw(const Op& op) {
    Case drawn{op};
    for (const Field& field : FieldsOf(drawn.op)) {
      DrawField(field, drawn.operands);
      drawn.names.resize(drawn.operands.size(), field.name);
    }
    return drawn;
  }

 private:
  void DrawField(const Field& field, std::vector<TensorSpec>& operands) {
    const auto add = [&] { operands.push_back({TypeOf(field.name), View(Shape(operands))}); };
    std::visit(
        Overloaded{
            [&](OneOperand) { add(); },
            [&](OptionalOperand operand) {
              *operand.is_given = random_.OneIn(2);
              if (*operand.is_given) add();
            },
            [&](ManyOperands) {
              for (int64_t count = random_.Int(1, 3); count > 0; --count) add();
            },
            [&](const Choice& choice) {
              *choice.value = random_.Int(0, std::ssize(choice.names) - 1);
            },
            [&](bool* flag) { *flag = random_.OneIn(2); },
            [&](int* axis) { *axis = static_cast<int>(random_.Int(-2, 2)); },
            [&](int64_t* count) { *count = random_.Int(1, 2); },
            [&](std::string* equation) { *equation = random_.Pick(kEquations); },
            [&](std::vector<double>* list) {
              list->resize(random_.Int(0, 2), random_.Real(0.3, 2.5));
            },
            [&](DType* dtype) { *dtype = random_.Pick(kTypes); },
            [&](Dims* list) {
              list->resize(random_.Int(0, 3));
              for (int64_t& entry : *list) entry = random_.Int(0, 2);
            },
            [&](LengthOption* length) {
              if (!field.is_required && random_.OneIn(2)) return;
              length->value = size_ == Size::kLarge && field.is_required ? kLargeElements * 5
                                                                         : random_.Int(-5, 5);
            },
            [&](Tiling* tiling) { *tiling = {usual_, random_.Int(1, 4)}; },
            [&](Window* window) { window->strides = {random_.Int(1, 2)}; },
            [&](Quantization* quantization) {
              quantization->scales.resize(random_.Int(0, 1), 0.01);
            },
            [&](std::vector<Stage>* stages) { stages->resize(random_.Int(0, 1), ActivateStage{}); },
            [](const auto& /*keeps_its_default*/) {},
        },
        field.target);
  }

  DType TypeOf(std::string_view operand) {
    if (operand == "indices") return random_.Pick({kInt32, kInt64});
    return operand == "condition" || operand == "mask" ? kBool : dtype_;
  }

  Dims Shape(const std::vector<TensorSpec>& earlier) {
    const bool is_first = earlier.empty();
    if (!is_first && random_.OneIn(4)) return earlier.back().shape();
    Dims shape(random_.OneIn(4) ? random_.Int(0, rank_) : rank_);
    for (int64_t& length : shape) length = random_.OneIn(6) ? random_.Pick({1, 2, 17}) : usual_;
    if (!is_first || shape.empty()) return shape;
    if (size_ == Size::kEmpty) shape[random_.Int(0, std::ssize(shape) - 1)] = 0;
    if (size_ == Size::kLarge) shape[0] *= CeilDiv(kLargeElements, ElementCount(shape));
    return shape;
  }

  // Enough for several threads.
  static constexpr int64_t kLargeElements = 140000;

  Random& random_;
  Size size_;
  DType dtype_;
  int64_t usual_;
  int64_t rank_;
};

class EveryOp : public ::testing::TestWithParam<size_t> {
 protected:
  // The op alone, on operands in any layout.
  TestGraph Draw(Size size) {
    for (int attempt = 0; attempt < 200000; ++attempt) {
      const Case drawn = CaseDrawer(random_, size).Draw(AllOps()[GetParam()]);
      const OperatorOr planned = PlanOp(drawn.op, drawn.operands, {}, Cpu());
      if (!planned.ok() || !HasSize(drawn, **planned, size)) continue;
      TestGraph g;
      std::vector<Use> operands;
      for (size_t i = 0; i < drawn.operands.size(); ++i) {
        operands.push_back(g.Input(StoreRandomly(random_, Values(drawn, i))));
      }
      const Use first = g.Add(drawn.op, operands);
      for (int result = 0; result < ResultCount(drawn.op); ++result)
        g.Return(Result(first, result));
      // A draw may hold what the op cannot take, such as a divisor of 0.
      if (g.Run(Must(g.MakePlan())).ok()) return g;
    }
    throw std::runtime_error("the op accepts none of the draws");
  }

  // Row-major operands on one thread give the bits that any views give on each processor.
  void ExpectSameBitsEverywhere(TestGraph g) {
    const std::vector<Array> expected = g.RunNodeByNode();
    for (const Cpu& cpu : TestCpus()) {
      g.layouts.clear();
      for (const Array& result : expected) g.layouts.push_back(RandomLayout(random_, result.shape));
      const Plan plan = Must(g.MakePlan(cpu));
      EXPECT_LE(plan.info().own_bytes, Plan::MostBytes(g.graph, static_cast<int>(g.inputs.size())));
      const std::vector<Array> actual = Must(g.Run(plan));
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(SameBits(actual[i], expected[i])) << Describe(cpu) << "\n"
                                                      << plan.Explain().text;
      }
    }
  }

 private:
  Array Values(const Case& drawn, size_t operand) {
    const TensorSpec& spec = drawn.operands[operand];
    if (drawn.names[operand] != "indices") return RandomArray(random_, spec.dtype, spec.shape());
    const auto shortest = static_cast<double>(std::ranges::min(drawn.operands[0].shape()));
    return RandomArray(random_, spec.dtype, spec.shape(), -shortest, shortest - 1);
  }

  static bool HasSize(const Case& drawn, const Operator& planned, Size size) {
    const int64_t results = planned.info().results[0].tensor.view.size();
    const int64_t elements = drawn.operands.empty() ? results : drawn.operands[0].view.size();
    if (size == Size::kEmpty) return elements == 0;
    if (size == Size::kSmall) return elements > 1 && results > 0;
    return elements > 100000 && std::max(elements, results) < 1000000 &&
           planned.info().operations < 20000000;
  }

  Random random_{GetParam()};
};

TEST_P(EveryOp, GivesTheSameBitsOnEveryProcessorAndView) {
  for (int i = 0; i < Draws(12); ++i) ExpectSameBitsEverywhere(Draw(Size::kSmall));
}

TEST_P(EveryOp, GivesTheSameBitsAtEveryThreadCount) {
  // Unpacking states its shape, and so is never drawn large. The tests of movement cover it.
  const bool states_its_shape = std::holds_alternative<UnpackOptions>(AllOps()[GetParam()]);
  ExpectSameBitsEverywhere(Draw(states_its_shape ? Size::kSmall : Size::kLarge));
}

TEST_P(EveryOp, TakesEmptyShapes) {
  for (int i = 0; i < Draws(4); ++i) ExpectSameBitsEverywhere(Draw(Size::kEmpty));
}

TEST_P(EveryOp, KeepsTheRowsApartWhereItSaysSo) {
  const auto traces = [](const auto& definition, auto&) {
    return definition.trace_rows != nullptr;
  };
  int found = 0;
  for (int i = 0; i < 200 && found < Draws(10); ++i) {
    TestGraph g = Draw(Size::kSmall);
    g.graph.outputs.resize(1);
    const std::optional<Rows> rows = Must(g.MakePlan()).FindRows();
    if (!rows.has_value() && !Ask(AllOps()[GetParam()], traces)) break;
    if (!rows.has_value()) continue;
    ExpectRowsAreIndependent(g, *rows);
    ++found;
  }
  EXPECT_EQ(found > 0, Ask(AllOps()[GetParam()], traces));
}

INSTANTIATE_TEST_SUITE_P(, EveryOp, ::testing::Range<size_t>(0, AllOps().size()),
                         [](const auto& tested) { return Name(AllOps()[tested.param]); });

}  // namespace
}  // namespace tilewire::test
