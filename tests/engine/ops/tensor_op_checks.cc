#include "tilewire/tests/engine/ops/tensor_op_checks.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tilewire::test {

std::vector<Array> Evaluate(const Planner& planner, const std::vector<Array>& operands) {
  std::vector<Stored> stored;
  stored.reserve(operands.size());
  for (const Array& operand : operands) stored.push_back(Store(operand));
  return Must(RunAll(*Must(planner(SpecsOf(stored), {}, TestCpus().back())), stored));
}

::testing::AssertionResult AllGive(Random& random, const Planner& planner,
                                   const std::vector<Stored>& operands,
                                   const std::vector<Array>& expected) {
  for (const Cpu& cpu : TestCpus()) {
    // How many instruction sets there are must not change what is drawn later.
    Random layouts = random;
    for (int i = 0; i < cpu.threads; ++i) layouts.Bits();
    const ResultLayout layout = RandomLayout(layouts, expected[0].shape);
    const std::vector<Array> results =
        Must(RunAll(*Must(planner(SpecsOf(operands), layout, cpu)), operands));
    for (size_t i = 0; i < expected.size(); ++i) {
      auto same = SameBits(results.at(i), expected[i]);
      if (!same)
        return same << " in result " << i << " on " << Describe(cpu) << " for "
                    << Describe(operands[0].spec);
    }
  }
  return ::testing::AssertionSuccess();
}

std::string RefusalOf(const Planner& planner, const std::vector<TensorSpec>& operands) {
  const absl::Status status = planner(operands, {}, {}).status();
  return absl::IsInvalidArgument(status) ? std::string(status.message()) : "not refused";
}

Dims SmallShape(Random& random, int64_t rank) {
  Dims shape(rank);
  for (int64_t& length : shape) length = random.OneIn(40) ? 0 : random.Int(1, rank > 2 ? 7 : 37);
  return shape;
}

Stored RandomTensor(Random& random, DType dtype, DimSpan shape) {
  const Array values = RandomArray(random, dtype, shape);
  return values.size() == 0 ? Store(values) : StoreRandomly(random, values);
}

int64_t PositionOf(DimSpan index, DimSpan shape) {
  int64_t position = 0;
  index = index.last(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + index[axis] % shape[axis];
  return position;
}

std::vector<std::vector<int64_t>> LinesAlong(DimSpan shape, int axis) {
  const int64_t inner = ElementCount(shape.subspan(axis + 1));
  std::vector<std::vector<int64_t>> lines(ElementCount(shape.first(axis)) * inner);
  for (int64_t i = 0; i < ElementCount(shape); ++i)
    lines[i / inner / shape[axis] * inner + i % inner].push_back(i);
  return lines;
}

double Quantized(float value, float scale, int32_t zero_point, DType dtype) {
  const float quotient = value / scale;
  const double level = std::isnan(quotient) ? 0 : std::nearbyint(quotient);
  const IntegerRange range = RangeOf(dtype);
  return std::clamp(level + zero_point, static_cast<double>(range.min),
                    static_cast<double>(range.max));
}

}  // namespace tilewire::test
