// Works backwards from the wanted shape, through view steps, to the storage.
#include "tilewire/tests/fuzz/tensors.h"

#include <algorithm>
#include <cstring>

#include "tilewire/engine/tensor/scalar.h"
#include "tilewire/tests/support/random.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::fuzz {
namespace {

constexpr int64_t kLongestStrided = 20'000;
constexpr int64_t kMostBytesSent = 2'500'000;

int64_t Count(DimSpan shape) {
  int64_t count = 1;
  for (const int64_t length : shape) count = SaturatingProduct(count, length);
  return count;
}

// Each Undo function returns a step that leads to `shape`, and makes `shape` the one before it.
ViewStep UndoPermute(Choices& choices, Dims& shape) {
  const Dims after = shape;
  const Dims axes = choices.Permutation(std::ssize(shape));
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = after[i];
  return PermuteStep{axes};
}

ViewStep UndoReshape(Choices& choices, Dims& shape) {
  const Dims after = shape;
  UndoPermute(choices, shape);
  if (choices.OneIn(2) && Count(shape) <= kMaxElements) shape = {Count(shape)};
  return ReshapeStep{after};
}

ViewStep UndoPad(Choices& choices, Dims& shape, int64_t longest) {
  PadStep step{.value = choices.Int(0, 1)};
  for (int64_t& length : shape) {
    const int64_t inner = std::clamp<int64_t>(length - choices.Int(-1, 3), 0, longest);
    const int64_t before = choices.OneIn(2) ? (length - inner) / 2 : 0;
    step.pads.push_back({before, length - inner - before});
    length = inner;
  }
  return step;
}

ViewStep UndoExpand(Choices& choices, Dims& shape, int64_t longest) {
  const Dims after = shape;
  for (int64_t& length : shape) {
    if (length > longest || choices.OneIn(3)) length = 1;
  }
  return ExpandStep{after};
}

ViewStep UndoSlice(Choices& choices, Dims& shape) {
  SliceStep step;
  for (int64_t& length : shape) {
    const int64_t stride = length > kLongestStrided ? 1 : choices.Pick({1, 1, -1, 2, -3});
    step.ranges.push_back({.step = stride});
    length *= std::abs(stride);
  }
  return step;
}

ViewStep UndoAnyStep(Choices& choices, Dims& shape) {
  switch (choices.Index(5)) {
    case 0:
      return UndoPermute(choices, shape);
    case 1:
      return UndoReshape(choices, shape);
    case 2:
      return UndoPad(choices, shape, kMaxElements);
    case 3:
      return UndoExpand(choices, shape, kMaxElements);
    default:
      return UndoSlice(choices, shape);
  }
}

// Dense in any order of axes, some of them backwards.
StridedLayout DrawStrides(Choices& choices, DimSpan shape, int64_t widest_gap) {
  StridedLayout layout{.strides = Dims(shape.size())};
  if (!CheckShape(shape).ok()) return layout;
  int64_t stride = 1;
  for (const int64_t axis : choices.Permutation(std::ssize(shape))) {
    const bool backwards = shape[axis] > 0 && choices.OneIn(4);
    layout.strides[axis] = backwards ? -stride : stride;
    if (backwards) layout.offset += (shape[axis] - 1) * stride;
    stride *= std::max<int64_t>(shape[axis], 1) + choices.Int(0, widest_gap);
    stride = std::min(stride, kMaxElements);
  }
  return layout;
}

// Random bits, or for floats mostly small numbers. Fractions make the order of a sum matter.
std::string DrawElements(Choices& choices, DType dtype, int64_t bytes) {
  test::Random random(choices.Index(256));
  std::string data(bytes, '\0');
  const bool tame = IsFloat(dtype) && !choices.OneIn(4);
  const double unit = choices.Pick({1.0, 0.3});
  const int64_t size = tame ? SizeOf(dtype) : 8;
  // A short pattern, repeated, since drawing is slow under coverage instrumentation.
  const int64_t period = std::min(bytes, 61 * size);
  for (int64_t at = 0; at < period; at += size) {
    const double number = unit * static_cast<double>(random.Int(-4, 4));
    const uint64_t bits = tame ? EncodeScalar(number, dtype).value() : random.Bits();
    std::memcpy(&data[at], &bits, std::min(size, bytes - at));
  }
  for (int64_t at = period; at < bytes; at *= 2) {
    std::memcpy(&data[at], data.data(), std::min(at, bytes - at));
  }
  return data;
}

void DrawStorage(Choices& choices, DType dtype, DimSpan shape, v1::Tensor& tensor) {
  tensor.set_dtype(wire::ToProto(dtype));
  v1::Layout& layout = *tensor.mutable_layout();
  wire::Assign(shape, layout.mutable_shape());
  if (!IsBlockFormat(dtype) && choices.OneIn(4)) {
    const StridedLayout strided = DrawStrides(choices, shape, 1);
    wire::Assign(strided.strides, layout.mutable_strides());
    layout.set_offset(strided.offset);
  } else if (!IsBlockFormat(dtype) && shape.size() >= 2 && choices.OneIn(8)) {
    *layout.mutable_tiling() = DrawTiling(choices);
  }
  tensor.set_keep(choices.OneIn(4));

  const absl::StatusOr<TensorSpec> spec = wire::StoredSpec(tensor);
  int64_t bytes = spec.ok() ? StorageBytes(*spec) : 0;
  if (bytes > kMostBytesSent) bytes = 0;
  if (bytes > 0 && bytes <= 64 && !IsBlockFormat(dtype) && choices.OneIn(8)) {
    tensor.mutable_values()->Resize(static_cast<int>(bytes / SizeOf(dtype)), 1);
  } else {
    tensor.set_data(DrawElements(choices, dtype, bytes));
  }
}

}  // namespace

v1::Tensor DrawTensor(Choices& choices, const Value& value) {
  v1::Tensor tensor;
  if (!value.name.empty()) {
    tensor.set_name(value.name);
    return tensor;
  }
  Dims shape = value.shape;
  std::vector<ViewStep> steps;  // From the last to the first.
  if (!IsBlockFormat(value.dtype)) {
    while (steps.size() < 4 && choices.OneIn(3)) steps.push_back(UndoAnyStep(choices, shape));
    for (int64_t longest = 256; Count(shape) > value.most_stored; longest /= 4) {
      steps.push_back(choices.OneIn(3) ? UndoPad(choices, shape, longest)
                                       : UndoExpand(choices, shape, longest));
    }
  }
  DrawStorage(choices, value.dtype, shape, tensor);
  while (!steps.empty()) {
    *tensor.add_steps() = wire::ToProto(steps.back());
    steps.pop_back();
  }
  return tensor;
}

v1::Tensor DrawDenseTensor(Choices& choices, const Value& value) {
  if (Count(value.shape) > value.most_stored) return DrawTensor(choices, value);
  v1::Tensor tensor;
  tensor.set_dtype(wire::ToProto(value.dtype));
  wire::Assign(value.shape, tensor.mutable_layout()->mutable_shape());
  tensor.set_data(DrawElements(choices, value.dtype, BytesOf(value.dtype, Count(value.shape))));
  return tensor;
}

void Enlarge(Choices& choices, int64_t elements, Value& value) {
  value.most_stored = 2 * elements;
  if (value.shape.empty() || Count(value.shape) == 0) return;
  const bool has_blocks = IsBlockFormat(value.dtype);
  for (int axis = 0; Count(value.shape) < elements; ++axis) {
    int64_t& length = value.shape[(axis + choices.Index(2)) % value.shape.size()];
    length = 2 * length - (has_blocks || length == 1 ? 0 : choices.Index(2));
  }
}

v1::Tiling DrawTiling(Choices& choices) {
  return wire::ToProto(Tiling{.rows = choices.Amount(1, 8),
                              .columns = choices.Amount(1, 17),
                              .transpose_inner = choices.OneIn(2),
                              .transpose_outer = choices.OneIn(2)});
}

v1::ResultOptions DrawResultOptions(Choices& choices, DimSpan shape) {
  v1::ResultOptions options;
  if (shape.size() >= 2 && choices.OneIn(3)) {
    *options.mutable_tiling() = DrawTiling(choices);
    return options;
  }
  const StridedLayout strided = DrawStrides(choices, shape, 0);
  wire::Assign(strided.strides, options.mutable_strides());
  options.set_offset(strided.offset);
  return options;
}

DType DrawFloatType(Choices& choices) {
  return choices.OneIn(3) ? choices.Pick({DType::kFloat64, DType::kFloat16, DType::kBFloat16})
                          : DType::kFloat32;
}

DType DrawByteType(Choices& choices) { return choices.Pick({DType::kUInt8, DType::kInt8}); }

DType DrawPlainType(Choices& choices) {
  return static_cast<DType>(choices.Int(0, static_cast<int>(DType::kBool)));
}

}  // namespace tilewire::fuzz
