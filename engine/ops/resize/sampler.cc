#include "tilewire/engine/ops/resize/sampler.h"

#include <algorithm>
#include <cmath>

#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// No region reaches further, as a multiple of the length, so that positions stay finite.
constexpr double kFarthest = 1 << 20;

absl::StatusOr<int64_t> SizeOf(const ResizeOptions& options, size_t entry, int64_t length) {
  if (options.scales.empty()) return NumberOf("sizes", options.sizes[entry]);
  const auto scale = static_cast<float>(options.scales[entry]);
  const double scaled = static_cast<float>(length) * scale;
  if (!(scale > 0 && scaled <= kMaxElements)) {
    return Invalid("scales has ", options.scales[entry],
                   ", but each must be positive and leave at most 2^48 elements");
  }
  if (options.sizes.empty()) return scale == 1 ? length : static_cast<int64_t>(scaled);
  TW_ASSIGN_OR_RETURN(const int64_t size, NumberOf("sizes", options.sizes[entry]));
  if (std::abs(static_cast<double>(size) - scaled) < 1) return size;
  return Invalid("sizes has ", size, ", but a scale of ", scale, " makes a length of ", length,
                 " into ", scaled);
}

}  // namespace

absl::StatusOr<Sampler> Sampler::Make(const ResizeOptions& options, size_t entry, int64_t length) {
  Sampler made;
  made.mode_ = options.mode;
  made.coordinates_ = options.coordinates;
  made.rounding_ = options.rounding;
  made.cubic_coefficient_ = options.cubic_coefficient;
  made.exclude_outside_ = options.exclude_outside;
  made.length_ = length;
  TW_ASSIGN_OR_RETURN(made.size_, SizeOf(options, entry, length));
  if (made.size_ < 0 || (length == 0 && made.size_ > 0)) {
    return Invalid("an axis of length ", length, " cannot be resized to ", made.size_);
  }
  if (!options.region.empty()) {
    made.start_ = options.region[entry];
    made.end_ = options.region[options.axes.size() + entry];
    if (!(std::abs(made.start_) <= kFarthest && std::abs(made.end_) <= kFarthest)) {
      return Invalid("region has ", made.start_, " and ", made.end_,
                     ", but they must be from -2^20 to 2^20");
    }
  }
  if (made.size_ == 0) return made;

  made.has_own_scale_ = !options.scales.empty();
  made.scale_ = made.has_own_scale_ ? static_cast<float>(options.scales[entry])
                                    : static_cast<double>(made.size_) / static_cast<double>(length);
  made.scale_ = std::max(made.scale_, 0.5 / static_cast<double>(length));
  if (options.antialias && made.interpolates()) made.sharpness_ = std::min(made.scale_, 1.0);
  made.reach_ = static_cast<int64_t>(
      std::ceil((options.mode == Interpolation::kCubic ? 2 : 1) / made.sharpness_));
  return made;
}

// Divides by the scale such that a position that is meant to be whole comes out so. A given scale
// is a float32 like 0.6, and rounding the quotient to float32 undoes its error.
double Sampler::Unscaled(double x) const {
  if (!has_own_scale_) return x * static_cast<double>(length_) / static_cast<double>(size_);
  const double quotient = x / scale_;
  return interpolates() || quotient > kFarthest ? quotient : static_cast<float>(quotient);
}

double Sampler::Position(int64_t index) const {
  const auto i = static_cast<double>(index);
  const auto length = static_cast<double>(length_);
  const auto size = static_cast<double>(size_);
  switch (coordinates_) {
    case Coordinates::kHalfPixel:
      break;
    case Coordinates::kHalfPixelSymmetric:
      return (length - Unscaled(size)) / 2 + Unscaled(i + 0.5) - 0.5;
    case Coordinates::kPytorchHalfPixel:
      if (size_ == 1) return 0;
      break;
    case Coordinates::kAlignCorners:
      return size_ == 1 ? 0 : i * (length - 1) / (size - 1);
    case Coordinates::kAsymmetric:
      return Unscaled(i);
    case Coordinates::kTfCropAndResize:
      if (size_ == 1) return (start_ + end_) * (length - 1) / 2;
      return start_ * (length - 1) + i * (end_ - start_) * (length - 1) / (size - 1);
    case Coordinates::kTfHalfPixelForNn:
      return Unscaled(i + 0.5);
  }
  return Unscaled(i + 0.5) - 0.5;
}

double Sampler::step() const {
  return size_ < 2 ? 0
                   : std::abs(Position(size_ - 1) - Position(0)) / static_cast<double>(size_ - 1);
}

// The element nearest to a position that is a whole number.
int64_t Sampler::Inside(double position) const {
  return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(length_ - 1)));
}

Interval Sampler::Sources(Interval indices) const {
  const auto [low, high] = std::minmax({Position(indices.begin), Position(indices.end - 1)});
  const auto reach = static_cast<double>(reach_);
  return {Inside(std::floor(low) + 1 - reach), Inside(std::floor(high) + reach) + 1};
}

int64_t Sampler::MostSources(int64_t indices) const {
  // Two more allow for the rounding of positions.
  const double most =
      step() * static_cast<double>(indices - 1) + static_cast<double>(most_taps()) + 3;
  return static_cast<int64_t>(std::min(most, static_cast<double>(length_)));
}

double Sampler::Nearest(double position) const {
  switch (rounding_) {
    case NearestRounding::kRoundPreferFloor:
      return std::ceil(position - 0.5);
    case NearestRounding::kRoundPreferCeil:
      return std::floor(position + 0.5);
    case NearestRounding::kFloor:
      return std::floor(position);
    case NearestRounding::kCeil:
      break;
  }
  return std::ceil(position);
}

// A triangle, or Keys's cubic.
double Sampler::Weight(double distance) const {
  const double d = std::abs(distance) * sharpness_;
  const double a = cubic_coefficient_;
  if (mode_ == Interpolation::kLinear) return std::max(1 - d, 0.0);
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

int64_t Sampler::WriteTaps(int64_t index, Tap* taps) const {
  const double position = Position(index);
  const auto last = static_cast<double>(length_ - 1);
  if (crops() && (position < 0 || position > last)) return 0;
  if (!interpolates()) {
    taps[0] = {Inside(Nearest(position)), 1};
    return 1;
  }
  int64_t count = 0;
  double total = 0;
  for (int64_t offset = 1 - reach_; offset <= reach_; ++offset) {
    const double neighbour = std::floor(position) + static_cast<double>(offset);
    const double weight = Weight(neighbour - position);
    if (weight == 0 || (exclude_outside_ && (neighbour < 0 || neighbour > last))) continue;
    total += weight;
    if (count == 0 || taps[count - 1].line != Inside(neighbour))
      taps[count++] = {Inside(neighbour), 0};
    taps[count - 1].weight += weight;
  }
  for (int64_t tap = 0; tap < count; ++tap) taps[tap].weight /= total;
  return count;
}

}  // namespace tilewire
