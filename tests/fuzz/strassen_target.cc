// A product needs 2,000 rows, columns and terms before the engine picks Strassen's algorithm, and
// takes many seconds under the sanitizers. So this target plans it directly, for small shapes.
#include <algorithm>
#include <string_view>
#include <vector>

#include "tilewire/engine/ops/strassen.h"
#include "tilewire/tests/fuzz/choices.h"
#include "tilewire/tests/support/run.h"

namespace tilewire::fuzz {
namespace {

// Sums and products of small whole numbers are exact in any order.
test::Stored DrawWholeNumbers(test::Random& random, const Dims& shape) {
  const test::Array numbers = test::RandomArray(random, DType::kInt8, shape, -4, 4);
  return test::StoreRandomly(random, {DType::kFloat32, shape, numbers.Values()});
}

Stage DrawStage(Choices& choices, test::Random& random, const Dims& shape,
                std::vector<test::Stored>& operands) {
  const int next = static_cast<int>(operands.size());
  switch (choices.Index(5)) {
    case 0:
      return ScaleStage{choices.Pick({2.0, -0.5})};
    case 1: {
      const int axis = choices.Index(2);
      operands.push_back(DrawWholeNumbers(random, {shape[axis]}));
      return BiasStage{next, axis};
    }
    case 2:
      operands.push_back(DrawWholeNumbers(random, {choices.OneIn(3) ? 1 : shape[0], shape[1]}));
      return AddStage{next, choices.Pick({1.0, -2.0})};
    case 3:
      return ActivateStage{Activation::kRelu};
    default:
      return ClampStage{-40, 25};
  }
}

}  // namespace

bool FuzzStrassen(Bytes bytes) {
  Choices choices(bytes);
  test::Random random(choices.Int(0, UINT16_MAX));
  Dims lengths = choices.Shape(3);
  for (int64_t& length : lengths) length = 2 * std::clamp<int64_t>(length, 1, 65);
  const Dims shape = {lengths[0], lengths[2]};
  std::vector<test::Stored> operands = {DrawWholeNumbers(random, {lengths[0], lengths[1]}),
                                        DrawWholeNumbers(random, {lengths[1], lengths[2]})};
  // The engine gives padded and reshaped operands to the plain algorithm.
  if (!operands[0].spec.view.is_strided() || !operands[1].spec.view.is_strided()) return false;

  MatMulOptions options;
  while (options.stages.size() < 4 && choices.OneIn(2)) {
    options.stages.push_back(DrawStage(choices, random, shape, operands));
  }
  if (choices.OneIn(6)) {
    options.stages.emplace_back(CastStage{choices.Pick({DType::kFloat16, DType::kFloat64})});
  }
  const ResultLayout layout = test::RandomLayout(random, shape);
  const std::vector<TensorSpec> specs = test::SpecsOf(operands);
  Cpu cpu = {.isa = SupportedIsas().back(), .threads = choices.Pick({1, 3})};
  if (choices.OneIn(2)) cpu = {cpu.isa, cpu.threads, /*l1_bytes=*/4 << 10, /*l2_bytes=*/16 << 10};

  const auto expected = test::RunPlan(PlanMatMul(specs, options, layout, cpu), operands);
  if (!expected.ok()) return false;
  options.math = Math::kFast;
  const OperatorOr strassen = PlanStrassen(specs, options, layout, cpu);
  const auto actual = test::RunPlan(strassen, operands);
  Require(actual.ok(), actual.status().ToString());
  Require(test::MaxError(*actual, *expected) == 0, "Strassen's product differs from the plain one");
  if (std::string_view((*strassen)->info().algorithm) == "strassen") ++reached.strassen;
  return true;
}

}  // namespace tilewire::fuzz
