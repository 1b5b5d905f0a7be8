// Applies view steps, and describes resident tensors.
#include "tilewire/client/tensor_view.h"

#include <numeric>

#include "tilewire/client/internal/resident_state.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/handle.h"

namespace tilewire {
namespace {

absl::StatusOr<TensorSpec> SpecOf(const TensorView::Source& source) {
  if (const auto* tensor = std::get_if<Tensor>(&source)) {
    TW_RETURN_IF_ERROR(tensor->status());
    return tensor->spec();
  }
  if (const auto* resident = std::get_if<internal::ResidentPtr>(&source)) {
    return TensorSpec{(*resident)->dtype(), View((*resident)->shape()), /*resident=*/true};
  }
  if (const auto* error = std::get_if<absl::Status>(&source)) return *error;
  return Invalid("a graph's value has no elements outside its graph");
}

// None, if all the lengths are numbers.
Formulas FormulasOf(absl::Span<const Length> lengths) {
  Formulas formulas;
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i].formula.empty()) continue;
    formulas.resize(lengths.size());
    formulas[i] = lengths[i].formula;
  }
  return formulas;
}

Dims NumbersOf(absl::Span<const Length> lengths) {
  Dims numbers;
  for (const Length& length : lengths) numbers.push_back(length.number);
  return numbers;
}

}  // namespace

TensorView TensorView::Reshape(std::initializer_list<Length> shape) const {
  return Apply(ReshapeStep{NumbersOf(shape), FormulasOf(shape)});
}

TensorView TensorView::Expand(std::initializer_list<Length> shape) const {
  return Apply(ExpandStep{NumbersOf(shape), FormulasOf(shape)});
}

TensorView TensorView::Slice(size_t axis, const Length& start, const Length& stop) const {
  if (axis >= kMaxRank) return TensorView(std::in_place, Invalid("there is no axis ", axis));
  std::vector<Range> ranges(axis);
  ranges.push_back({start.number, stop.number});
  std::vector<Length> bounds(2 * axis, Length(0));
  bounds.insert(bounds.end(), {start, stop});
  return Apply(SliceStep{std::move(ranges), FormulasOf(bounds)});
}

TensorView TensorView::PadBy(const std::vector<std::pair<Length, Length>>& pads,
                             Scalar value) const {
  PadStep step{.value = value};
  std::vector<Length> amounts;
  for (const auto& [before, after] : pads) {
    step.pads.push_back({before.number, after.number});
    amounts.insert(amounts.end(), {before, after});
  }
  step.formulas = FormulasOf(amounts);
  return Apply(std::move(step));
}

TensorView TensorView::T() const {
  const absl::StatusOr<TensorSpec> spec = Spec();
  Dims axes(spec.ok() ? spec->rank() : 2);
  std::iota(axes.rbegin(), axes.rend(), 0);
  return Permute(std::move(axes));
}

TensorView TensorView::Apply(ViewStep step) const {
  TensorView view = *this;
  view.steps_.push_back(std::move(step));
  return view;
}

absl::StatusOr<TensorSpec> TensorView::Spec() const {
  TW_ASSIGN_OR_RETURN(TensorSpec spec, SpecOf(source_));
  for (const ViewStep& step : steps_) {
    TW_ASSIGN_OR_RETURN(spec.view, spec.view.Apply(step));
  }
  return spec;
}

const std::string& Resident::handle() const { return state()->handle(); }
DType Resident::dtype() const { return state()->dtype(); }
const Dims& Resident::shape() const { return state()->shape(); }

internal::ResidentPtr internal::ResidentState::Of(Tensor content) {
  const std::span<const std::byte> bytes(static_cast<const std::byte*>(content.data()),
                                         BytesOf(content.dtype(), content.size()));
  std::string handle = wire::TensorHandle(content.dtype(), content.shape(), bytes);
  return std::make_shared<ResidentState>(std::move(handle), std::move(content));
}

}  // namespace tilewire
