// Converts dtypes, scalars, layouts and view steps to and from their messages.
#include "tilewire/wire/tensor.h"

#include <algorithm>
#include <utility>

#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::wire {
namespace {

// The proto lists the types in the engine's order, after its DTYPE_UNSPECIFIED.
static_assert(v1::DTYPE_FLOAT32 == static_cast<int>(DType::kFloat32) + 1);
static_assert(v1::Dtype_MAX == kDTypeCount);

PadStep FromProto(const v1::ViewStep::Pad& pad) {
  PadStep step{.value = wire::FromProto(pad.value())};
  for (const v1::Padding& padding : pad.pads()) step.pads.push_back(wire::FromProto(padding));
  return step;
}

SliceStep FromProto(const v1::ViewStep::Slice& slice) {
  SliceStep step;
  for (const v1::Range& message : slice.ranges()) {
    Range& range = step.ranges.emplace_back();
    if (message.has_start()) range.start = message.start();
    if (message.has_stop()) range.stop = message.stop();
    if (message.has_step()) range.step = message.step();
  }
  return step;
}

void Write(const PadStep& step, v1::ViewStep::Pad* pad) {
  for (const Padding& padding : step.pads) *pad->add_pads() = ToProto(padding);
  *pad->mutable_value() = ToProto(step.value);
}

void Write(const SliceStep& step, v1::ViewStep::Slice* slice) {
  for (const Range& range : step.ranges) {
    v1::Range* message = slice->add_ranges();
    if (range.start) message->set_start(*range.start);
    if (range.stop) message->set_stop(*range.stop);
    if (range.step != 1) message->set_step(range.step);
  }
}

// ViewStep and ViewStep.Computed spell these four view steps with the same fields.
template <typename Message>
absl::StatusOr<ViewStep> ReadStep(const Message& message, Formulas formulas) {
  const auto with_formulas = [&](auto step) {
    step.formulas = std::move(formulas);
    return ViewStep(std::move(step));
  };
  if (message.has_reshape()) return with_formulas(ReshapeStep{ToDims(message.reshape().shape())});
  if (message.has_expand()) return with_formulas(ExpandStep{ToDims(message.expand().shape())});
  if (message.has_pad()) return with_formulas(FromProto(message.pad()));
  if (message.has_slice()) return with_formulas(FromProto(message.slice()));
  return Invalid("the step is empty or of an unknown kind");
}

template <typename Message>
void WriteStep(const ViewStep& step, Message& out) {
  std::visit(
      Overloaded{
          [&](const ReshapeStep& s) { Assign(s.shape, out.mutable_reshape()->mutable_shape()); },
          [&](const ExpandStep& s) { Assign(s.shape, out.mutable_expand()->mutable_shape()); },
          [&](const PadStep& s) { Write(s, out.mutable_pad()); },
          [&](const SliceStep& s) { Write(s, out.mutable_slice()); },
          [](const auto&) {},
      },
      step);
}

absl::StatusOr<View> Apply(const TensorSpec& spec, const v1::ViewStep& message) {
  TW_ASSIGN_OR_RETURN(const ViewStep step, wire::FromProto(message));
  if (IsBlockFormat(spec.dtype) && !message.has_permute()) {
    return Invalid("a ", Name(spec.dtype), " tensor can only be transposed");
  }
  return spec.view.Apply(step);
}

Dims DenseStrides(DimSpan shape, DimSpan axes) {
  const auto rank = static_cast<int64_t>(shape.size());
  Dims strides(shape.size());
  int64_t stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const int64_t resolved = *axis < 0 ? *axis + rank : *axis;
    strides[resolved] = stride;
    stride *= std::max<int64_t>(shape[resolved], 1);
  }
  return strides;
}

// Layout and ResultOptions spell a placement with the same fields.
template <typename Message>
Message WithPlacement(DimSpan shape, const ResultLayout& layout) {
  Message message;
  std::visit(Overloaded{
                 [](const RowMajorLayout&) {},
                 [&](const OrderedLayout& ordered) {
                   Assign(DenseStrides(shape, ordered.axes), message.mutable_strides());
                 },
                 [&](const StridedLayout& strided) {
                   Assign(strided.strides, message.mutable_strides());
                   message.set_offset(strided.offset);
                 },
                 [&](const Tiling& tiling) { *message.mutable_tiling() = ToProto(tiling); },
             },
             layout);
  return message;
}

template <typename Message>
absl::Status CheckPlacement(const Message& message) {
  if (message.has_tiling() && (!message.strides().empty() || message.offset() != 0)) {
    return Invalid("tiling excludes strides and offset");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DType> FromProto(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_UNSPECIFIED) return Invalid("dtype is not set");
  if (!v1::Dtype_IsValid(dtype)) return Invalid("dtype ", static_cast<int>(dtype), " is unknown");
  return static_cast<DType>(dtype - 1);
}

v1::Dtype ToProto(DType dtype) { return static_cast<v1::Dtype>(static_cast<int>(dtype) + 1); }

Scalar FromProto(const v1::Scalar& scalar) {
  if (scalar.has_real()) return scalar.real();
  if (scalar.has_unsigned_integer()) return scalar.unsigned_integer();
  return scalar.integer();
}

v1::Scalar ToProto(const Scalar& scalar) {
  v1::Scalar message;
  std::visit(Overloaded{
                 [&](int64_t value) { message.set_integer(value); },
                 [&](uint64_t value) { message.set_unsigned_integer(value); },
                 [&](double value) { message.set_real(value); },
             },
             scalar);
  return message;
}

Padding FromProto(const v1::Padding& padding) { return {padding.before(), padding.after()}; }

v1::Padding ToProto(const Padding& padding) {
  v1::Padding message;
  message.set_before(padding.before);
  message.set_after(padding.after);
  return message;
}

Tiling FromProto(const v1::Tiling& tiling) {
  return {tiling.rows(), tiling.columns(), tiling.transpose_inner(), tiling.transpose_outer(),
          ToDims(tiling.outer_shape())};
}

v1::Tiling ToProto(const Tiling& tiling) {
  v1::Tiling message;
  message.set_rows(tiling.rows);
  message.set_columns(tiling.columns);
  message.set_transpose_inner(tiling.transpose_inner);
  message.set_transpose_outer(tiling.transpose_outer);
  Assign(tiling.outer_shape, message.mutable_outer_shape());
  return message;
}

absl::StatusOr<ViewStep> FromProto(const v1::ViewStep& step) {
  if (step.has_permute()) return PermuteStep{ToDims(step.permute().axes())};
  if (step.has_flip()) return FlipStep{ToDims(step.flip().axes())};
  if (!step.has_computed()) return ReadStep(step, {});
  const auto& formulas = step.computed().formulas();
  return ReadStep(step.computed(), {formulas.begin(), formulas.end()});
}

v1::ViewStep ToProto(const ViewStep& step) {
  v1::ViewStep out;
  if (const auto* permute = std::get_if<PermuteStep>(&step)) {
    Assign(permute->axes, out.mutable_permute()->mutable_axes());
  } else if (const auto* flip = std::get_if<FlipStep>(&step)) {
    Assign(flip->axes, out.mutable_flip()->mutable_axes());
  } else if (FormulasOf(step).empty()) {
    WriteStep(step, out);
  } else {
    WriteStep(step, *out.mutable_computed());
    Assign(FormulasOf(step), out.mutable_computed()->mutable_formulas());
  }
  return out;
}

absl::StatusOr<View> FromProto(const v1::Layout& layout) {
  TW_RETURN_IF_ERROR(CheckPlacement(layout));
  if (layout.has_tiling()) return View::Tiled(layout.shape(), FromProto(layout.tiling()));
  return View::Strided(layout.shape(), layout.strides(), layout.offset());
}

absl::StatusOr<TensorSpec> StoredSpec(const v1::Tensor& tensor) {
  TensorSpec spec;
  TW_ASSIGN_OR_RETURN(spec.dtype, FromProto(tensor.dtype()));
  TW_ASSIGN_OR_RETURN(spec.view, Annotate(FromProto(tensor.layout()), "layout"));
  TW_RETURN_IF_ERROR(CheckSpec(spec));
  return spec;
}

int FixedSteps(const v1::Tensor& tensor) {
  int count = 0;
  while (count < tensor.steps_size() && !tensor.steps(count).has_computed()) ++count;
  return count;
}

absl::StatusOr<TensorSpec> ApplySteps(TensorSpec stored, const v1::Tensor& tensor,
                                      bool is_constant) {
  const int count = is_constant ? FixedSteps(tensor) : tensor.steps_size();
  for (int i = 0; i < count; ++i) {
    absl::StatusOr<View> view = Apply(stored, tensor.steps(i));
    if (!view.ok()) return Annotate(view.status(), absl::StrCat("steps[", i, "]"));
    stored.view = *std::move(view);
  }
  TW_RETURN_IF_ERROR(CheckSpec(stored));
  return stored;
}

absl::StatusOr<ResultLayout> FromProto(const v1::ResultOptions& options) {
  TW_RETURN_IF_ERROR(CheckPlacement(options));
  if (options.has_tiling()) return FromProto(options.tiling());
  if (options.strides().empty() && options.offset() == 0) return RowMajorLayout{};
  return StridedLayout{ToDims(options.strides()), options.offset()};
}

v1::ResultOptions ToResultOptions(DimSpan shape, const ResultLayout& layout) {
  return WithPlacement<v1::ResultOptions>(shape, layout);
}

v1::Layout ToLayout(DimSpan shape, const ResultLayout& layout) {
  auto message = WithPlacement<v1::Layout>(shape, layout);
  Assign(shape, message.mutable_shape());
  return message;
}

}  // namespace tilewire::wire
