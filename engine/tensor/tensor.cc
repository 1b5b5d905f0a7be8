#include "tilewire/engine/tensor/tensor.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <variant>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

bool HasBlocksAlong(const View& view, int axis, int64_t block) {
  if (view.rank() != 2 || !view.is_strided() || view.offset() != 0) return false;
  const int64_t depth = view.shape()[axis];
  if (depth % block != 0) return false;
  return view.size() == 0 || (view.strides()[axis] == 1 &&
                              (view.shape()[1 - axis] == 1 || view.strides()[1 - axis] == depth));
}

absl::Status CheckBlocks(const TensorSpec& spec) {
  const int64_t block = BlockValues(spec.dtype);
  if (HasBlocksAlong(spec.view, 1, block) || HasBlocksAlong(spec.view, 0, block)) {
    return absl::OkStatus();
  }
  if (spec.rank() == 2 && spec.view.is_strided()) {
    const int64_t depth = spec.shape()[spec.view.strides()[1] == 1 ? 1 : 0];
    if (depth % block != 0) {
      return Invalid("shape ", ToString(spec.shape()), " has depth ", depth, ", but ",
                     Name(spec.dtype), " needs a multiple of ", block);
    }
  }
  return Invalid(Name(spec.dtype), " must be a row-major [N,K] or its transpose, not a ",
                 Name(spec.view.kind()), " view of shape ", ToString(spec.shape()));
}

// Whether each axis steps over everything that the axes with shorter strides span.
bool AxesNest(const View& view) {
  absl::InlinedVector<std::pair<int64_t, int64_t>, 6> axes;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] > 1)
      axes.emplace_back(std::abs(view.strides()[axis]), view.shape()[axis]);
  }
  std::ranges::sort(axes);
  int64_t span = 1;
  for (const auto& [stride, length] : axes) {
    if (stride < span) return false;
    span += stride * (length - 1);
  }
  return true;
}

absl::StatusOr<View> ViewOf(DimSpan shape, const RowMajorLayout& /*layout*/) { return View(shape); }

absl::StatusOr<View> ViewOf(DimSpan shape, const OrderedLayout& layout) {
  TW_ASSIGN_OR_RETURN(const View stored, View(shape).Permute(layout.axes));
  const Dims dense = RowMajorStrides(stored.shape());
  Dims strides(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    strides[*ResolveAxis(layout.axes[i], stored.rank())] = dense[i];
  }
  return View::Strided(shape, strides);
}

absl::StatusOr<View> ViewOf(DimSpan shape, const StridedLayout& layout) {
  TW_ASSIGN_OR_RETURN(View view, View::Strided(shape, layout.strides, layout.offset));
  if (!AxesNest(view)) {
    return Invalid("strides ", ToString(layout.strides), " make the axes of shape ",
                   ToString(shape), " overlap");
  }
  return view;
}

absl::StatusOr<View> ViewOf(DimSpan shape, const Tiling& tiling) {
  return View::Tiled(shape, tiling);
}

}  // namespace

absl::Status CheckSpec(const TensorSpec& spec) {
  if (IsBlockFormat(spec.dtype)) return CheckBlocks(spec);
  // Ops reshape and pad their operands in turn, which must not fail for want of layers.
  constexpr size_t kMaxOperandLayers = kMaxLayers - 8;
  if (spec.view.layers().size() > kMaxOperandLayers) {
    return Invalid("the view has ", spec.view.layers().size(), " layers, and an operand may have ",
                   kMaxOperandLayers, "; materialize a part of its steps first");
  }
  for (const Layer& layer : spec.view.layers()) {
    if (!layer.padded()) continue;
    TW_RETURN_IF_ERROR(Annotate(EncodeScalar(layer.fill, spec.dtype).status(), "pad value"));
  }
  return absl::OkStatus();
}

bool HasBlocksInRows(const View& view) { return HasBlocksAlong(view, 1, kBlockValues); }

int64_t StorageBytes(const TensorSpec& spec) { return BytesOf(spec.dtype, spec.view.extent()); }

absl::StatusOr<ResultSpec> LayOut(DType dtype, DimSpan shape, const ResultLayout& layout) {
  TW_RETURN_IF_ERROR(Annotate(CheckShape(shape), "result"));
  absl::StatusOr<View> view = std::visit([&](const auto& l) { return ViewOf(shape, l); }, layout);
  if (!view.ok()) return Annotate(view.status(), "result");

  ResultSpec result = {.tensor = {.dtype = dtype, .view = *std::move(view)}};
  const Tiling* tiling = std::get_if<Tiling>(&layout);
  if (IsBlockFormat(dtype) &&
      (tiling != nullptr || !HasBlocksAlong(result.tensor.view, 1, BlockValues(dtype)))) {
    return Invalid("result: ", Name(dtype), " must be a row-major [N,K] with K a multiple of ",
                   BlockValues(dtype), "; the shape is ", ToString(shape));
  }
  if (tiling == nullptr) {
    result.bytes = StorageBytes(result.tensor);
  } else {
    const int64_t positions = ElementCount(*TiledShape(shape, *tiling));
    result.bytes = BytesOf(dtype, positions);
    result.tile_padding = positions > ElementCount(shape);
  }
  return result;
}

}  // namespace tilewire
