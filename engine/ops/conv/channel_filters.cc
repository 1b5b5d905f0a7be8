#include "tilewire/engine/ops/conv/channel_filters.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace tilewire {

ChannelFilters::ChannelFilters(const ConvProblem& problem, Isa isa)
    : matrix_({problem.filters.dtype, *problem.filters.view.Reshape({-1, problem.depth()})}, isa),
      kernels_(&KernelsFor(isa)),
      zero_points_(problem.filter_zero_points),
      image_zero_point_(static_cast<int32_t>(problem.image_zero_point[0])),
      channels_(problem.groups * problem.outputs),
      depth_(problem.depth()),
      stride_(PaddedStride((channels_ + kListPadding) * kFloatBytes)) {
  if (problem.filters.resident) {
    key_ = absl::StrCat("channels/", image_zero_point_, "/", zero_points_.Fingerprint(), "/",
                        problem.filters.view.Fingerprint());
  }
}

absl::StatusOr<PackedForm> ChannelFilters::Obtain(const Operand& filters,
                                                  std::byte* scratch) const {
  return ObtainForm(filters, key_, bytes(), scratch, [&](std::byte* packed) {
    Pack(filters.data, packed, scratch + bytes());
    return absl::OkStatus();
  });
}

ConstRows ChannelFilters::Weights(const PackedForm& form, int64_t channel) const {
  return {form.data + channel * kFloatBytes, stride_};
}

const int32_t* ChannelFilters::Corrections(const PackedForm& form, int64_t channel) const {
  if (image_zero_point_ == 0) return nullptr;
  return reinterpret_cast<const int32_t*>(form.data + depth_ * stride_) + channel;
}

void ChannelFilters::Pack(const std::byte* storage, std::byte* packed, std::byte* staging) const {
  std::memset(packed, 0, bytes());
  for (int64_t first = 0; first < channels_; first += kBand) {
    const int64_t count = std::min(kBand, channels_ - first);
    const ConstRows rows =
        matrix_.Fetch(storage, {first, count, 0, depth_}, DType::kFloat32, staging);
    kernels_->transpose(kFloatBytes, rows.data, rows.stride, packed + first * kFloatBytes, stride_,
                        count, depth_);
  }
  if (IsFloat(matrix_.dtype())) return;
  auto* corrections = reinterpret_cast<int32_t*>(packed + depth_ * stride_);
  for (int64_t k = 0; k < depth_; ++k) {
    auto* weights = reinterpret_cast<float*>(packed + k * stride_);
    for (int64_t c = 0; c < channels_; ++c) {
      weights[c] -= static_cast<float>(zero_points_[c]);
      corrections[c] -= image_zero_point_ * static_cast<int32_t>(weights[c]);
    }
  }
}

}  // namespace tilewire
