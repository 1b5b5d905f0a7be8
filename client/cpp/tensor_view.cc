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

}  // namespace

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
  auto state =
      std::make_shared<ResidentState>(wire::TensorHandle(content.dtype(), content.shape(), bytes),
                                      content.dtype(), content.shape());
  state->snapshot_ = std::move(content);
  return state;
}

}  // namespace tilewire
