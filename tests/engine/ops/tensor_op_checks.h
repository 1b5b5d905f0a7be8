// Checks for the ops that are not products: the same bits on every processor and in any layout.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/tests/support/run.h"

namespace tilewire::test {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Planner =
    std::function<OperatorOr(absl::Span<const TensorSpec>, const ResultLayout&, const Cpu&)>;

template <typename Options>
Planner With(OperatorOr (*plan)(absl::Span<const TensorSpec>, const Options&, const ResultLayout&,
                                const Cpu&),
             const Options& options) {
  return [=](absl::Span<const TensorSpec> operands, const ResultLayout& layout, const Cpu& cpu) {
    return plan(operands, options, layout, cpu);
  };
}

// The results for row-major operands, on the best instruction set.
std::vector<Array> Evaluate(const Planner& planner, const std::vector<Array>& operands);

// Whether all TestCpus give the `expected` results, the first of them in a layout drawn at random.
::testing::AssertionResult AllGive(Random& random, const Planner& planner,
                                   const std::vector<Stored>& operands,
                                   const std::vector<Array>& expected);

// The message with which planning refuses the operands as an invalid argument.
std::string RefusalOf(const Planner& planner, const std::vector<TensorSpec>& operands);

// A shape of `rank` short axes.
Dims SmallShape(Random& random, int64_t rank);

// Random values in a random view.
Stored RandomTensor(Random& random, DType dtype, DimSpan shape);

// The row-major position of `index`, which is broadcast to `shape`'s trailing axes.
int64_t PositionOf(DimSpan index, DimSpan shape);

// The row-major positions of each line along `axis`.
std::vector<std::vector<int64_t>> LinesAlong(DimSpan shape, int axis);

// QuantizeLinear on one value.
double Quantized(float value, float scale, int32_t zero_point, DType dtype);

inline constexpr std::initializer_list<DType> kFloatTypes = {
    DType::kFloat32, DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16};

}  // namespace tilewire::test
