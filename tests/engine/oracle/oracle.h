// The specified arithmetic, one element at a time, in code that the engine does not share.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/tests/engine/oracle/problem.h"

namespace tilewire::test {

// Strict sums are chains of fused multiply-adds over blocks of this depth, added in order.
inline constexpr int64_t kStrictBlockDepth = 512;

enum class Precision : uint8_t { kStrict, kDouble };

// The answer to a valid problem, or OUT_OF_RANGE. It knows only the stages whose bits are
// specified by a formula, which leaves out the smooth activations and the fixed-point tanh.
absl::StatusOr<Array> Oracle(const Problem& problem, Precision precision = Precision::kStrict);

// What enters an output pipeline.
struct Sums {
  Dims shape;
  std::vector<double> values;
  // The type in which they were added: float32, float64 or int32.
  DType accumulator = DType::kFloat32;
  // The result's type if no stage changes it.
  DType dtype = DType::kFloat32;
  // The axis that a stage's lists run along by default.
  int axis = -1;
};

absl::StatusOr<Array> ApplyStages(Sums sums, const std::vector<Stage>& stages,
                                  const std::vector<Array>& operands);

const std::vector<Stage>& StagesOf(const Problem& problem);

// The shapes of results.
Dims ProductShape(DimSpan a, DimSpan b);
Dims ConvolutionShape(DimSpan x, DimSpan w, const ConvOptions& options);

// The row-major position, in a tensor of `shape`, of the element that broadcasts to `index`.
int64_t BroadcastPosition(DimSpan shape, DimSpan index);

// A list's entry for `index`, where one entry stands for all and none for zeros.
template <typename T>
T EntryAt(const std::vector<T>& list, int64_t index) {
  return list.empty() ? T{} : list[list.size() == 1 ? 0 : index];
}

}  // namespace tilewire::test
