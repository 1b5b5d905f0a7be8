// Says which elements along one axis make each element of a resized axis, and with what weights.
#pragma once

#include <cstdint>

#include "tilewire/engine/kernels/element_kernels.h"
#include "tilewire/engine/ops/resize/resize.h"

namespace tilewire {

class Sampler {
 public:
  // Checks the options for entry `entry` of their axes, which has `length` elements.
  static absl::StatusOr<Sampler> Make(const ResizeOptions& options, size_t entry, int64_t length);

  int64_t size() const { return size_; }
  bool changes_nothing() const { return size_ == length_ && scale_ == 1 && !crops(); }
  bool interpolates() const { return mode_ != Interpolation::kNearest; }
  int64_t most_taps() const { return 2 * reach_; }
  // How far the position in x moves from one index of the result to the next.
  double step() const;

  // The elements that these indices of the result need, and a bound on their number.
  Interval Sources(Interval indices) const;
  int64_t MostSources(int64_t indices) const;

  // Writes the taps of an index of the result and returns their number, which is 0 outside x.
  int64_t WriteTaps(int64_t index, Tap* taps) const;

 private:
  bool crops() const { return coordinates_ == Coordinates::kTfCropAndResize; }
  double Position(int64_t index) const;
  double Unscaled(double x) const;
  int64_t Inside(double position) const;
  double Nearest(double position) const;
  double Weight(double distance) const;

  Interpolation mode_{};
  Coordinates coordinates_{};
  NearestRounding rounding_{};
  double cubic_coefficient_ = 0;
  bool exclude_outside_ = false;
  int64_t length_ = 0;
  int64_t size_ = 0;
  double scale_ = 1;
  bool has_own_scale_ = false;
  double start_ = 0;
  double end_ = 1;
  double sharpness_ = 1;  // Distances are multiplied by this, so below 1 it widens the filter.
  int64_t reach_ = 1;     // The number of taps on each side.
};

}  // namespace tilewire
