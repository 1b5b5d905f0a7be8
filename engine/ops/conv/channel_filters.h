// Packs filters as the depthwise kernels read them.  Those kernels take 8-bit operands as floats
// too: with a depth of at most kMaxChannelDepth, their sums stay below 2^24, where floats are
// exact.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "tilewire/engine/gemm/packed_right.h"
#include "tilewire/engine/ops/conv/conv_problem.h"

namespace tilewire {

// This depth is at most kStrictBlockDepth, so a sum is one chain.
inline constexpr int64_t kMaxChannelDepth = 256;
inline constexpr int64_t kChannelSumBound = int64_t{1} << 24;

// The packed form has a row of float32 for each step of the depth, with a column for each output
// channel and the filters' zero points subtracted. A last row of int32 corrects for the image's
// zero point.
class ChannelFilters {
 public:
  ChannelFilters(const ConvProblem& problem, Isa isa);

  int64_t scratch_bytes() const {
    return bytes() + matrix_.FetchBytes(kBand, depth_, DType::kFloat32);
  }
  // Returns the cached packed form, or one made in `scratch`.
  absl::StatusOr<PackedForm> Obtain(const Operand& filters, std::byte* scratch) const;

  ConstRows Weights(const PackedForm& form, int64_t channel) const;
  // Returns the corrections for the image's zero point, or null if there is nothing to correct.
  const int32_t* Corrections(const PackedForm& form, int64_t channel) const;

 private:
  static constexpr int64_t kBand = 32;

  int64_t bytes() const { return (depth_ + 1) * stride_; }
  void Pack(const std::byte* storage, std::byte* packed, std::byte* staging) const;

  Matrix matrix_;
  const Kernels* kernels_;
  ZeroPoints zero_points_;
  int32_t image_zero_point_;
  int64_t channels_;
  int64_t depth_;
  int64_t stride_;
  std::string key_;
};

}  // namespace tilewire
