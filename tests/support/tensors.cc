// Naive reads and writes through views, and the drawing of random layouts.
#include "tilewire/tests/support/tensors.h"

#include <algorithm>
#include <cstring>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"

namespace tilewire::test {
namespace {

// Axes in any order; if `irregular`, some with gaps between their steps and some running backwards.
StridedLayout RandomStrides(Random& random, DimSpan shape, bool irregular) {
  StridedLayout layout{Dims(shape.size()), irregular ? random.Int(0, 3) : 0};
  Dims order = random.Permutation(std::ssize(shape));
  if (irregular && random.OneIn(2)) std::ranges::sort(order, std::greater());
  int64_t span = 1;
  for (const int64_t axis : order) {
    const int64_t stride = span + (irregular && random.OneIn(3) ? random.Int(1, 2) : 0);
    const int64_t length = std::max<int64_t>(shape[axis], 1);
    const bool backwards = irregular && random.OneIn(5);
    layout.strides[axis] = backwards ? -stride : stride;
    if (backwards) layout.offset += stride * (length - 1);
    span = stride * length;
  }
  return layout;
}

View RandomStridedView(Random& random, DimSpan shape, bool irregular) {
  const StridedLayout layout = RandomStrides(random, shape, irregular);
  return Must(View::Strided(shape, layout.strides, layout.offset));
}

Tiling RandomTiling(Random& random) {
  return {.rows = random.Pick({1, 2, 3, 8}),
          .columns = random.Pick({1, 4, 5, 16}),
          .transpose_inner = random.OneIn(2),
          .transpose_outer = random.OneIn(2)};
}

View RandomBroadcastView(Random& random, DimSpan shape) {
  Dims stored(shape.begin(), shape.end());
  stored[random.Int(0, std::ssize(shape) - 1)] = 1;
  return Must(RandomStridedView(random, stored, false).Expand(shape));
}

View RandomPaddedView(Random& random, DimSpan shape) {
  Dims stored;
  std::vector<Padding> pads;
  for (const int64_t length : shape) {
    const int64_t most = std::min<int64_t>(length / 3, 3);
    pads.push_back({random.Int(-1, most), random.Int(-1, most)});
    stored.push_back(length - pads.back().before - pads.back().after);
  }
  const View inner = RandomStridedView(random, stored, random.OneIn(2));
  return Must(inner.Pad(pads, random.Int(0, 1)));
}

View RandomReshapedView(Random& random, DimSpan shape) {
  const Dims stored(shape.rbegin(), shape.rend());
  const View inner =
      random.OneIn(3) ? RandomPaddedView(random, stored) : RandomStridedView(random, stored, true);
  return Must(inner.Reshape(shape));
}

void StoreFill(const Scalar& fill, Array& array, int64_t position) {
  const int64_t width = SizeOf(array.dtype);
  std::visit(
      [&]<typename T>(T value) {
        if (IsFloat(array.dtype) || std::is_floating_point_v<T>) {
          array.Set(position, static_cast<double>(value));
        } else {
          std::memcpy(&array.bytes[position * width], &value, width);
        }
      },
      fill);
}

Array LoadBlocks(const TensorSpec& spec, const std::byte* data) {
  Array blocks(spec.dtype, spec.shape());
  std::copy_n(data + BytesOf(spec.dtype, spec.view.offset()), blocks.bytes.size(),
              blocks.bytes.data());
  if (spec.view.kind() == ViewKind::kContiguous) return blocks;
  Array values(DType::kFloat32, spec.shape());
  Dims index(spec.rank());
  for (int64_t i = 0, count = values.size(); i < count; ++i, Advance(index, values.shape)) {
    values.Set(i, blocks.Get(Locate(spec.view, index).value_or(0) - spec.view.offset()));
  }
  return values;
}

}  // namespace

std::optional<int64_t> Locate(const View& view, DimSpan index, Scalar* fill) {
  const absl::Span<const Layer> layers = view.layers();
  int64_t position = 0;
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    int64_t below = layer->offset;
    for (size_t axis = layer->shape.size(); axis-- > 0;) {
      int64_t i = 0;
      if (layer == layers.rbegin()) {
        i = index[axis];
      } else {
        i = position % layer->shape[axis];
        position /= layer->shape[axis];
      }
      if (i < layer->valid[axis].begin || i >= layer->valid[axis].end) {
        if (fill != nullptr) *fill = layer->fill;
        return std::nullopt;
      }
      below += i * layer->strides[axis];
    }
    position = below;
  }
  return position;
}

Stored Store(const Array& array) {
  const int64_t alignment = IsBlockFormat(array.dtype) ? 2 : SizeOf(array.dtype);
  Stored tensor{{array.dtype, View(array.shape)},
                GuardedBuffer(std::ssize(array.bytes), alignment)};
  std::ranges::copy(array.bytes, tensor.storage.data());
  return tensor;
}

Stored Store(const Array& array, const View& view, Guard guard) {
  const int64_t width = SizeOf(array.dtype);
  Stored tensor{{array.dtype, view}, GuardedBuffer(view.extent() * width, width, guard)};
  Dims index(array.shape.size());
  for (int64_t i = 0, count = array.size(); i < count; ++i, Advance(index, array.shape)) {
    if (const std::optional<int64_t> position = Locate(view, index)) {
      std::memcpy(tensor.storage.data() + *position * width, &array.bytes[i * width], width);
    }
  }
  return tensor;
}

Stored StoreRandomly(Random& random, const Array& array) {
  if (IsBlockFormat(array.dtype)) return Store(array);
  const View view = RandomView(random, array.shape);
  return Store(array, view, random.OneIn(4) ? Guard::kBefore : Guard::kAfter);
}

Stored Apply(Stored tensor, const ViewStep& step) {
  tensor.spec.view = Must(tensor.spec.view.Apply(step));
  return tensor;
}

Array Load(const TensorSpec& spec, const std::byte* data) {
  if (IsBlockFormat(spec.dtype)) return LoadBlocks(spec, data);
  const int64_t width = SizeOf(spec.dtype);
  Array array(spec.dtype, spec.shape());
  Dims index(spec.rank());
  Scalar fill;
  for (int64_t i = 0, count = array.size(); i < count; ++i, Advance(index, array.shape)) {
    if (const std::optional<int64_t> position = Locate(spec.view, index, &fill)) {
      std::memcpy(&array.bytes[i * width], data + *position * width, width);
    } else {
      StoreFill(fill, array, i);
    }
  }
  return array;
}

View RandomView(Random& random, DimSpan shape) {
  if (shape.empty()) return View(shape);
  switch (random.Int(0, 9)) {
    case 0:
    case 1:
      return RandomStridedView(random, shape, false);
    case 2:
      return RandomStridedView(random, shape, true);
    case 3:
      return RandomBroadcastView(random, shape);
    case 4:
      return RandomPaddedView(random, shape);
    case 5:
      return RandomReshapedView(random, shape);
    case 6:
      return shape.size() < 2 ? View(shape) : Must(View::Tiled(shape, RandomTiling(random)));
    default:
      return View(shape);
  }
}

ResultLayout RandomLayout(Random& random, DimSpan shape) {
  const int64_t kind = random.Int(0, 5);
  if (kind <= 1) return OrderedLayout{random.Permutation(std::ssize(shape))};
  if (kind == 2) return RandomStrides(random, shape, true);
  if (kind == 3 && shape.size() >= 2) return RandomTiling(random);
  return RowMajorLayout{};
}

std::string Describe(const TensorSpec& spec) {
  return absl::StrCat(spec.resident ? "resident " : "", Name(spec.dtype), ToString(spec.shape()),
                      " ", Name(spec.view.kind()), ", strides ", ToString(spec.view.strides()));
}

}  // namespace tilewire::test
