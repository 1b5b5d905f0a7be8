// Handles each kind of storage that a Tensor message can have.
#include "tilewire/server/service/tensors.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

// Storage beyond a plain shape's needs is a mistake, most often in the dtype.
absl::Status CheckAmount(const v1::Layout& layout, const TensorSpec& spec, int64_t given,
                         int64_t needed, const char* unit) {
  const bool plain = layout.strides().empty() && layout.offset() == 0 && !layout.has_tiling();
  if (given == needed || (given > needed && !plain)) return absl::OkStatus();
  std::string what = absl::StrCat(Name(spec.dtype), " ", ToString(spec.shape()));
  if (!plain && !layout.has_tiling()) {
    absl::StrAppend(&what, " with strides ", ToString(spec.view.strides()), " and offset ",
                    layout.offset());
  }
  return Invalid(what, " needs ", needed, " ", unit, ", but has ", given);
}

}  // namespace

absl::StatusOr<std::vector<Input>> InputReader::Read(std::span<const Source> sources) {
  std::vector<Input> inputs(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    inputs[i].label = sources[i].label;
    TW_RETURN_IF_ERROR(Annotate(ReadOne(sources[i], inputs[i]), sources[i].label));
  }
  if (!inputs.empty() && missing_.empty()) call_.record.dtype = inputs.front().spec.dtype;
  return inputs;
}

std::shared_ptr<Resident> InputReader::Find(const std::string& handle) {
  std::shared_ptr<Resident> resident = call_.resources.store.Find(call_.caller.tenant, handle);
  if (resident == nullptr) missing_.push_back(handle);
  return resident;
}

absl::Status InputReader::CheckNoneMissing() {
  if (missing_.empty()) return absl::OkStatus();
  std::ranges::sort(missing_);
  missing_.erase(std::unique(missing_.begin(), missing_.end()), missing_.end());
  return MissingHandlesError(missing_);
}

absl::Status InputReader::ReadOne(const Source& source, Input& input) {
  const v1::Tensor& tensor = *source.tensor;
  if (&tensor == &v1::Tensor::default_instance()) return Invalid("the tensor is missing");
  TW_RETURN_IF_ERROR(CheckTensorLimits(tensor, call_.resources.limits));
  if (tensor.has_name()) return Invalid("name is only valid inside a program");
  if (!tensor.values().empty() && tensor.storage_case() != v1::Tensor::STORAGE_NOT_SET) {
    return Invalid("values exclude any other storage");
  }

  input.is_operand = purpose_ == Purpose::kCompute;
  TensorSpec& spec = input.spec;
  if (tensor.has_handle()) {
    TW_RETURN_IF_ERROR(CheckHandle(tensor.handle()));
    input.resident = Find(tensor.handle());
    if (input.resident == nullptr) return absl::OkStatus();
    TW_ASSIGN_OR_RETURN(spec, ResidentSpec(tensor, *input.resident));
    if (input.is_operand || purpose_ == Purpose::kStore) {
      input.bytes = input.resident->elements();
    }
  } else {
    TW_ASSIGN_OR_RETURN(spec, wire::StoredSpec(tensor));
    if (purpose_ != Purpose::kExplain) TW_RETURN_IF_ERROR(FindStorage(tensor, input));
  }

  if (tensor.keep() && !tensor.has_handle() && purpose_ != Purpose::kStore) {
    // From here on the call is the same as one that names the handle.
    if (purpose_ != Purpose::kExplain) TW_RETURN_IF_ERROR(input.PlanKeeping(spec, call_.resources));
    spec = {spec.dtype, View(spec.shape()), true};
  }
  TW_ASSIGN_OR_RETURN(spec, wire::ApplySteps(std::move(spec), tensor, source.constant));
  // A constant is planned alike, and so gives the same bits, whether its program is loaded or not.
  if (source.constant) spec.resident = true;
  return purpose_ == Purpose::kStore ? input.PlanKeeping(spec, call_.resources) : absl::OkStatus();
}

absl::Status InputReader::FindStorage(const v1::Tensor& tensor, Input& input) const {
  const TensorSpec& spec = input.spec;
  const int64_t needed = StorageBytes(spec);
  if (tensor.has_streamed()) {
    TW_RETURN_IF_ERROR(exchange_.CheckStreamed(tensor.streamed()));
    input.incoming_bytes = tensor.streamed().size();
    return CheckAmount(tensor.layout(), spec, tensor.streamed().size(), needed, "bytes");
  }
  if (tensor.has_shared()) {
    TW_ASSIGN_OR_RETURN(SharedBytes shared, FindShared(tensor.shared(), call_));
    TW_RETURN_IF_ERROR(shared.Fit(spec.dtype, needed));
    input.region = std::move(shared.region);
    input.bytes = shared.bytes;
    return absl::OkStatus();
  }
  TW_RETURN_IF_ERROR(CheckInlineStorage(tensor, spec));
  if (tensor.has_data()) {
    // A string's bytes are aligned for any element, so they are used where they are.
    input.bytes = std::as_bytes(std::span(tensor.data()));
  } else {
    input.incoming_bytes = tensor.values_size() * SizeOf(spec.dtype);
  }
  return absl::OkStatus();
}

absl::Status CheckInlineStorage(const v1::Tensor& tensor, const TensorSpec& spec) {
  const int64_t needed = StorageBytes(spec);
  if (tensor.has_data()) {
    return CheckAmount(tensor.layout(), spec, std::ssize(tensor.data()), needed, "bytes");
  }
  if (tensor.values().empty() && needed > 0) {
    return Invalid("the tensor has no data, values, handle or other storage");
  }
  if (IsBlockFormat(spec.dtype) && !tensor.values().empty()) {
    return Invalid(Name(spec.dtype), " cannot be given as values");
  }
  return CheckAmount(tensor.layout(), spec, tensor.values_size(), needed / SizeOf(spec.dtype),
                     "values");
}

absl::Status FillInputs(std::span<Input> inputs, std::span<const Source> sources,
                        Exchange& exchange) {
  std::vector<Destination> destinations;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Input& input = inputs[i];
    if (!input.incoming_bytes) continue;
    const v1::Tensor& tensor = *sources[i].tensor;
    const std::span bytes(input.buffer.data(), input.bytes.size());
    if (tensor.has_streamed()) {
      destinations.push_back({&input.label, tensor.streamed().id(), bytes});
    } else {
      TW_RETURN_IF_ERROR(
          Annotate(ConvertValues(tensor, input.spec.dtype, bytes.data()), input.label));
    }
  }
  return exchange.Receive(destinations);
}

absl::StatusOr<TensorSpec> ResidentSpec(const v1::Tensor& tensor, const Resident& resident) {
  const Content& content = resident.content();
  if (content.program != nullptr) return Invalid("the handle is a program's, not a tensor's");
  return SpecBesideHandle(tensor, content.dtype, content.shape);
}

absl::StatusOr<TensorSpec> SpecBesideHandle(const v1::Tensor& tensor, DType dtype, DimSpan shape) {
  const v1::Layout& layout = tensor.layout();
  const bool agrees =
      (tensor.dtype() == v1::DTYPE_UNSPECIFIED || tensor.dtype() == wire::ToProto(dtype)) &&
      (layout.shape().empty() || std::ranges::equal(layout.shape(), shape)) &&
      layout.strides().empty() && layout.offset() == 0 && !layout.has_tiling();
  if (agrees) return TensorSpec{dtype, View(shape), true};
  return Invalid("dtype and layout must be unset beside a handle, which is a row-major ",
                 Name(dtype), " ", ToString(shape));
}

absl::Status ConvertValues(const v1::Tensor& tensor, DType dtype, std::byte* out) {
  const auto size = static_cast<size_t>(SizeOf(dtype));
  for (int i = 0; i < tensor.values_size(); ++i) {
    const absl::StatusOr<uint64_t> bits = EncodeScalar(tensor.values(i), dtype);
    if (!bits.ok()) return Annotate(bits.status(), absl::StrCat("values[", i, "]"));
    std::memcpy(out + static_cast<size_t>(i) * size, &*bits, size);
  }
  return absl::OkStatus();
}

absl::StatusOr<SharedBytes> FindShared(const v1::SharedRange& range, Call& call) {
  TW_ASSIGN_OR_RETURN(auto region, call.resources.regions.Find(range.region(), call.caller.tenant));
  if (range.offset() < 0 || range.size() < 0 || range.size() > region->size - range.offset()) {
    return Invalid("shared has offset ", range.offset(), " and size ", range.size(),
                   ", but the region holds ", region->size, " bytes");
  }
  const std::span bytes(region->data + range.offset(), static_cast<size_t>(range.size()));
  return SharedBytes{std::move(region), bytes};
}

absl::Status CheckHandle(const std::string& handle) {
  if (wire::IsHandle(handle)) return absl::OkStatus();
  return Invalid("handle \"", absl::CEscape(handle.substr(0, 80)),
                 "\" is not 64 lower-case hexadecimal digits");
}

}  // namespace tilewire::server
