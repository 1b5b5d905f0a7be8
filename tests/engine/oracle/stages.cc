// The oracle's output pipeline. Values are held as doubles, and rounded after every operation.
#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "tilewire/tests/engine/oracle/oracle.h"

namespace tilewire::test {
namespace {

using Wide = __int128;

double Saturate(double value, DType dtype) {
  const IntegerRange range = RangeOf(dtype);
  return std::clamp(value, static_cast<double>(range.min), static_cast<double>(range.max));
}

// value / 2^shift to nearest, ties away from zero.
double ShiftAwayFromZero(double value, int shift) { return std::round(std::ldexp(value, -shift)); }

// These keep a NaN, and put -0 below +0.
double Max(double x, double bound) {
  return x < bound || (x == bound && std::signbit(x)) ? bound : x;
}
double Min(double x, double bound) { return x > bound ? bound : x; }

std::pair<int64_t, int> MultiplierAndExponent(const RequantizeStage& stage, int64_t index) {
  if (stage.scales.empty()) {
    return {EntryAt(stage.multipliers, index), EntryAt(stage.exponents, index)};
  }
  int exponent = 0;
  int64_t multiplier = std::llround(std::frexp(EntryAt(stage.scales, index), &exponent) * 0x1p31);
  if (multiplier == int64_t{1} << 31) {
    multiplier /= 2;
    ++exponent;
  }
  if (exponent < -31) return {0, 0};
  return {multiplier, exponent};
}

double Rescale(double sum, const RequantizeStage& stage, int64_t index) {
  if (stage.rounding == Rounding::kFloat) {
    return std::nearbyint(static_cast<float>(sum) *
                          static_cast<float>(EntryAt(stage.scales, index)));
  }
  const auto [multiplier, exponent] = MultiplierAndExponent(stage, index);
  const Wide product = static_cast<Wide>(static_cast<int64_t>(sum)) * multiplier;
  if (stage.rounding == Rounding::kSingle) {
    return static_cast<double>((product + (Wide{1} << (30 - exponent))) >> (31 - exponent));
  }
  const Wide high = (product * (Wide{1} << std::max(exponent, 0)) + (1 << 30)) >> 31;
  return ShiftAwayFromZero(Saturate(static_cast<double>(high), DType::kInt32),
                           std::max(-exponent, 0));
}

// Visits the stages, and applies each to all the sums.
class Pipeline {
 public:
  Pipeline(Sums sums, const std::vector<Array>& operands)
      : sums_(std::move(sums)), operands_(operands) {
    CheckRange();
  }

  void operator()(const ScaleStage& stage) {
    Update([&](double x) { return Round(x * Round(stage.alpha)); });
  }

  void operator()(const BiasStage& stage) {
    const std::vector<double> bias = operands_[stage.operand].Values();
    Update([&](double x) { return Round(x + Round(EntryAt(bias, Along(stage.axis)))); });
    CheckRange();
  }

  void operator()(const AddStage& stage) {
    Update([&](double x) { return Round(x + Round(Round(stage.beta) * Under(stage.operand))); });
  }

  void operator()(const MultiplyStage& stage) {
    Update([&](double x) { return Round(x * Under(stage.operand)); });
  }

  void operator()(const WhereStage& stage) {
    Update([&](double x) {
      return (Under(stage.condition) != 0) == stage.invert ? Under(stage.otherwise) : x;
    });
  }

  void operator()(const ActivateStage& stage) {
    if (stage.function == Activation::kRelu) return (*this)(ClampStage{.low = 0});
    if (stage.function == Activation::kRelu6) return (*this)(ClampStage{0, 6});
    if (stage.function != Activation::kLeakyRelu) throw std::invalid_argument("no exact formula");
    Update([&](double x) { return x < 0 ? Round(x * Round(stage.slope)) : x; });
  }

  void operator()(const ClampStage& stage) {
    Update([&](double x) { return Min(Max(x, Round(stage.low)), Round(stage.high)); });
  }

  void operator()(const RequantizeStage& stage) {
    Update([&](double x) {
      return Saturate(Rescale(x, stage, Along(stage.axis)) + stage.zero_point, DType::kInt32);
    });
  }

  void operator()(const IntegerScaleStage& stage) {
    Update([&](double x) {
      const int64_t i = Along(stage.axis);
      const Wide sum = static_cast<int64_t>(x) + EntryAt(stage.offsets, i);
      const auto wrapped = static_cast<int32_t>(sum * EntryAt(stage.multipliers, i));
      return ShiftAwayFromZero(wrapped, stage.shift);
    });
  }

  void operator()(const FixedPointTanhStage& /*stage*/) {
    throw std::invalid_argument("gemmlowp is the oracle of its tanh");
  }

  void operator()(const DequantizeStage& stage) {
    sums_.accumulator = sums_.dtype = DType::kFloat32;
    Update([&](double x) {
      return Round(Round(x) * Round(EntryAt(stage.scales, Along(stage.axis))));
    });
  }

  void operator()(const QuantizeStage& stage) {
    Update([&](double x) {
      const double steps = std::isnan(x) ? 0 : std::nearbyint(Round(x / Round(stage.scale)));
      return Saturate(steps + stage.zero_point, DType::kInt32);
    });
    sums_.accumulator = sums_.dtype = DType::kInt32;
  }

  void operator()(const CastStage& stage) {
    sums_.dtype = stage.dtype;
    if (!stage.truncate) return;
    const IntegerRange range = RangeOf(stage.dtype);
    Update([&](double x) {
      const int64_t low_bits = (static_cast<int64_t>(x) - range.min) & (range.max - range.min);
      return static_cast<double>(low_bits + range.min);
    });
  }

  absl::StatusOr<Array> Finish() {
    if (overflowed_) return absl::OutOfRangeError("a sum does not fit in int32");
    if (!IsFloat(sums_.dtype)) Update([&](double x) { return Saturate(x, sums_.dtype); });
    return Array(sums_.dtype, sums_.shape, sums_.values);
  }

 private:
  // The element of an operand that is broadcast to the current one.
  double Under(int operand) const {
    const Array& tensor = operands_[operand];
    return Round(tensor.Get(BroadcastPosition(tensor.shape, index_)));
  }

  template <typename Function>
  void Update(Function function) {
    index_.assign(sums_.shape.size(), 0);
    for (double& value : sums_.values) {
      value = function(value);
      Advance(index_, sums_.shape);
    }
  }

  // A double has so many more digits than a float that rounding twice changes nothing.
  double Round(double x) const {
    return sums_.accumulator == DType::kFloat32 ? static_cast<float>(x) : x;
  }

  // The current element's index on a stage's axis.
  int64_t Along(std::optional<int> axis) const {
    if (index_.empty()) return 0;
    return index_[(axis.value_or(sums_.axis) + std::ssize(index_)) % std::ssize(index_)];
  }

  void CheckRange() {
    if (sums_.accumulator != DType::kInt32) return;
    overflowed_ |=
        std::ranges::any_of(sums_.values, [](double x) { return x != Saturate(x, DType::kInt32); });
  }

  Sums sums_;
  const std::vector<Array>& operands_;
  Dims index_;
  bool overflowed_ = false;
};

}  // namespace

absl::StatusOr<Array> ApplyStages(Sums sums, const std::vector<Stage>& stages,
                                  const std::vector<Array>& operands) {
  Pipeline pipeline(std::move(sums), operands);
  for (const Stage& stage : stages) std::visit(pipeline, stage);
  return pipeline.Finish();
}

}  // namespace tilewire::test
