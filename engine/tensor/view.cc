#include "tilewire/engine/tensor/view.h"

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

bool IsRowMajor(const Layer& layer) {
  int64_t expected = 1;
  for (size_t axis = layer.shape.size(); axis-- > 0;) {
    if (layer.shape[axis] != 1 && layer.strides[axis] != expected) {
      return ElementCount(layer.shape) == 0;
    }
    expected *= layer.shape[axis];
  }
  return true;
}

}  // namespace

bool Layer::padded() const {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (valid[axis] != Interval{0, shape[axis]}) return true;
  }
  return false;
}

const char* Name(ViewKind kind) {
  static constexpr std::array kNames = {"contiguous", "strided", "padded", "reshaped"};
  return kNames[static_cast<size_t>(kind)];
}

View::View(DimSpan shape) { Push(shape).IgnoreError(); }

absl::Status View::Push(DimSpan shape) {
  if (layers_.size() == kMaxLayers) {
    return Invalid("the view would have more than ", kMaxLayers, " layers; materialize it first");
  }
  Layer& layer = layers_.emplace_back();
  layer.shape.assign(shape.begin(), shape.end());
  layer.strides = RowMajorStrides(shape);
  for (const int64_t length : shape) layer.valid.push_back({0, length});
  return absl::OkStatus();
}

absl::StatusOr<View> View::Strided(DimSpan shape, DimSpan strides, int64_t offset) {
  TW_RETURN_IF_ERROR(CheckShape(shape));
  if (!strides.empty() && strides.size() != shape.size()) {
    return Invalid("strides ", ToString(strides), " do not match shape ", ToString(shape));
  }
  if (offset < 0 || offset > kMaxElements) {
    return Invalid("offset is ", offset, " but must be from 0 to 2^48");
  }
  View view(shape);
  if (view.size() == 0) return view;

  Layer& layer = view.layers_.back();
  layer.offset = offset;
  if (!strides.empty()) layer.strides.assign(strides.begin(), strides.end());
  const auto refuse = [&](const char* reason) {
    return Invalid("shape ", ToString(shape), " with strides ", ToString(layer.strides),
                   " and offset ", offset, reason);
  };
  int64_t lowest = offset;
  int64_t highest = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = layer.strides[axis];
    if (stride < -kMaxElements || stride > kMaxElements ||
        SaturatingProduct(std::abs(stride), shape[axis] - 1) > kMaxElements) {
      return refuse(" reaches beyond 2^48 elements");
    }
    (stride < 0 ? lowest : highest) += stride * (shape[axis] - 1);
  }
  if (lowest < 0) return refuse(" reaches before the start of the storage");
  if (highest >= kMaxElements) return refuse(" reaches beyond 2^48 elements");
  return view;
}

absl::StatusOr<View> View::Restride(DimSpan shape, DimSpan strides) const {
  TW_ASSIGN_OR_RETURN(View top, Strided(shape, strides));
  if (top.size() == 0) return top;
  if (top.extent() > size()) {
    return Invalid("shape ", ToString(shape), " with strides ", ToString(strides), " leaves ",
                   ToString(this->shape()));
  }
  if (kind() == ViewKind::kContiguous) return Strided(shape, strides, offset());
  View view = *this;
  TW_RETURN_IF_ERROR(view.Push(shape));
  view.layers_.back().strides = top.strides();
  return view;
}

ViewKind View::kind() const {
  if (layers_.size() > 1) return ViewKind::kReshaped;
  if (layers_[0].padded()) return ViewKind::kPadded;
  return IsRowMajor(layers_[0]) ? ViewKind::kContiguous : ViewKind::kStrided;
}

bool View::IsRearrangement() const {
  return std::ranges::all_of(layers_, [&](const Layer& layer) {
    // Each axis must begin where those with shorter strides end.
    int64_t covered = 1;
    for (size_t round = 0; round < layer.shape.size(); ++round) {
      for (size_t axis = 0; axis < layer.shape.size(); ++axis) {
        if (layer.strides[axis] == covered) covered *= layer.shape[axis];
      }
    }
    return layer.offset == 0 && !layer.padded() && covered == ElementCount(layer.shape) &&
           covered == size();
  });
}

int64_t View::extent() const {
  const Layer& layer = layers_.front();
  int64_t highest = layer.offset;
  for (size_t axis = 0; axis < layer.shape.size(); ++axis) {
    const auto [begin, end] = layer.valid[axis];
    if (begin == end) return 0;
    highest += layer.strides[axis] * (layer.strides[axis] < 0 ? begin : end - 1);
  }
  return highest + 1;
}

std::string View::Fingerprint() const {
  std::string bytes;
  const auto append = [&](auto word) {
    const auto chars = std::bit_cast<std::array<char, sizeof(int64_t)>>(word);
    bytes.append(chars.data(), chars.size());
  };
  for (const Layer& layer : layers_) {
    append(layer.shape.size());
    append(layer.offset);
    append(layer.fill.index());
    std::visit(append, layer.fill);
    for (size_t axis = 0; axis < layer.shape.size(); ++axis) {
      append(layer.shape[axis]);
      append(layer.strides[axis]);
      append(layer.valid[axis].begin);
      append(layer.valid[axis].end);
    }
  }
  return bytes;
}

}  // namespace tilewire
