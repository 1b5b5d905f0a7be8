// Binds each kind of storage, and makes tensors resident.
#include "tilewire/server/core/inputs.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/wire/bytes.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

bool IsAdopted(const Input& input) { return input.kept && input.to_row_major == nullptr; }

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

absl::Status ConvertValues(const v1::Tensor& tensor, std::byte* out) {
  TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(tensor.dtype()));
  const auto size = static_cast<size_t>(SizeOf(dtype));
  for (int i = 0; i < tensor.values_size(); ++i) {
    const absl::StatusOr<uint64_t> bits = EncodeScalar(tensor.values(i), dtype);
    if (!bits.ok()) return Annotate(bits.status(), absl::StrCat("values[", i, "]"));
    std::memcpy(out + static_cast<size_t>(i) * size, &*bits, size);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> HashContent(const Content& content, const Cancellation& cancellation) {
  constexpr int64_t kBytesBetweenChecks = 4 * kMiB;
  wire::Sha256 hash = wire::StartTensorHandle(content.dtype, content.shape);
  for (int64_t done = 0; done < content.bytes; done += kBytesBetweenChecks) {
    TW_RETURN_IF_ERROR(cancellation.Check());
    const int64_t size = std::min(kBytesBetweenChecks, content.bytes - done);
    hash.Update(std::span(content.block.data() + done, static_cast<size_t>(size)));
  }
  return hash.Finish();
}

std::span<const std::byte> ElementsOf(const Resident& resident) {
  return {resident.content().block.data(), static_cast<size_t>(resident.content().bytes)};
}

}  // namespace

absl::StatusOr<SharedBytes> FindShared(const v1::SharedRange& range, DType dtype, int64_t needed,
                                       Call& call) {
  TW_ASSIGN_OR_RETURN(auto region, call.resources.regions.Find(range.region(), call.caller.tenant));
  if (range.offset() < 0 || range.size() < 0 || range.size() > region->size - range.offset()) {
    return Invalid("shared has offset ", range.offset(), " and size ", range.size(),
                   ", but the region holds ", region->size, " bytes");
  }
  const int64_t alignment = SizeOf(IsBlockFormat(dtype) ? DType::kFloat16 : dtype);
  if (range.offset() % alignment != 0) {
    return Invalid("shared.offset ", range.offset(), " is no multiple of ", alignment);
  }
  if (range.size() < needed) {
    return Invalid("shared.size is ", range.size(), ", but the layout needs ", needed, " bytes");
  }
  const std::span bytes(region->data + range.offset(), static_cast<size_t>(needed));
  return SharedBytes{std::move(region), bytes};
}

absl::Status CheckHandle(const std::string& handle) {
  if (wire::IsHandle(handle)) return absl::OkStatus();
  return Invalid("handle \"", absl::CEscape(handle.substr(0, 80)),
                 "\" is not 64 lower-case hexadecimal digits");
}

absl::StatusOr<std::shared_ptr<const Buffer>> ConstantForms::GetOrBuild(const std::string& key,
                                                                        int64_t bytes,
                                                                        Builder build) {
  return program_.GetOrBuild(absl::StrCat(input_, ":", key), bytes, build);
}

// Copying and hashing take processor time, so they wait their turn like any other work.
class Inputs::KeepJob final : public Job {
 public:
  KeepJob(Inputs& inputs, Reservation& memory) : inputs_(inputs), memory_(memory) {}

  Size size() const override {
    Size size;
    for (const Input& input : inputs_.inputs_) {
      if (input.kept) size.bytes += DenseBytes(*input.kept);
    }
    constexpr int64_t kOperationsPerHashedByte = 64;
    size.operations = SaturatingProduct(size.bytes, kOperationsPerHashedByte);
    return size;
  }

  std::string BatchKey() override { return ""; }
  bool RunTogether(absl::Span<Job* const> /*jobs*/) override { return false; }

  absl::Status RunAlone() override {
    inputs_.call_.record.phases.Enter(Phase::kCompute);
    for (Input& input : inputs_.inputs_) {
      if (input.kept) TW_RETURN_IF_ERROR(inputs_.Keep(input, memory_));
    }
    return absl::OkStatus();
  }

 private:
  Inputs& inputs_;
  Reservation& memory_;
};

absl::Status Inputs::Bind(std::span<const Source> sources, Purpose purpose) {
  inputs_ = std::vector<Input>(sources.size());
  specs_.reserve(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    Input& input = inputs_[i];
    input.source = &sources[i];
    TW_ASSIGN_OR_RETURN(TensorSpec spec, Annotate(BindOne(input, purpose), sources[i].label));
    if (sources[i].constant) spec.resident = true;
    if (sources[i].constant && program_ != nullptr) input.forms.emplace(*program_, i);
    specs_.push_back(std::move(spec));
  }
  if (!missing_.empty() && purpose != Purpose::kLoad) {
    std::ranges::sort(missing_);
    missing_.erase(std::unique(missing_.begin(), missing_.end()), missing_.end());
    return MissingHandlesError(missing_);
  }
  if (!specs_.empty() && missing_.empty()) call_.record.dtype = specs_.front().dtype;
  return absl::OkStatus();
}

absl::StatusOr<TensorSpec> Inputs::BindOne(Input& input, Purpose purpose) {
  const v1::Tensor& tensor = *input.source->tensor;
  if (&tensor == &v1::Tensor::default_instance()) return Invalid("the tensor is missing");
  TW_RETURN_IF_ERROR(CheckTensorLimits(tensor, call_.resources.limits));
  if (tensor.has_name()) return Invalid("name is only valid inside a program");
  if (!tensor.values().empty() && tensor.storage_case() != v1::Tensor::STORAGE_NOT_SET) {
    return Invalid("values exclude any other storage");
  }

  TensorSpec spec;
  if (tensor.has_handle()) {
    TW_ASSIGN_OR_RETURN(spec, BindHandle(input));
    if (input.resident == nullptr) return spec;
  } else {
    TW_ASSIGN_OR_RETURN(spec, wire::StoredSpec(tensor));
    if (purpose != Purpose::kExplain) TW_RETURN_IF_ERROR(BindStorage(input, spec));
  }

  if (purpose == Purpose::kStore) {
    TW_ASSIGN_OR_RETURN(spec, wire::ApplySteps(std::move(spec), tensor));
    TW_RETURN_IF_ERROR(PlanKeeping(input, spec));
    return spec;
  }
  if (tensor.keep() && !tensor.has_handle()) {
    // From here on the call is the same as one that names the handle.
    if (purpose != Purpose::kExplain) TW_RETURN_IF_ERROR(PlanKeeping(input, spec));
    spec = {spec.dtype, View(spec.shape()), true};
  }
  return wire::ApplySteps(std::move(spec), tensor, input.source->constant);
}

absl::StatusOr<TensorSpec> Inputs::BindHandle(Input& input) {
  const v1::Tensor& tensor = *input.source->tensor;
  TW_RETURN_IF_ERROR(CheckHandle(tensor.handle()));
  input.resident = call_.resources.store.Find(call_.caller.tenant, tensor.handle());
  if (input.resident == nullptr) {
    missing_.push_back(tensor.handle());
    return TensorSpec();
  }
  const Content& content = input.resident->content();
  if (content.program != nullptr) return Invalid("the handle is a program's, not a tensor's");

  const v1::Layout& layout = tensor.layout();
  const bool agrees =
      (tensor.dtype() == v1::DTYPE_UNSPECIFIED || tensor.dtype() == wire::ToProto(content.dtype)) &&
      (layout.shape().empty() || std::ranges::equal(layout.shape(), content.shape)) &&
      layout.strides().empty() && layout.offset() == 0 && !layout.has_tiling();
  if (!agrees) {
    return Invalid("dtype and layout must be unset beside a handle, which is a row-major ",
                   Name(content.dtype), " ", ToString(content.shape));
  }
  input.bytes = ElementsOf(*input.resident);
  return TensorSpec{content.dtype, View(content.shape), true};
}

absl::Status Inputs::BindStorage(Input& input, const TensorSpec& spec) {
  const v1::Tensor& tensor = *input.source->tensor;
  const int64_t needed = StorageBytes(spec);
  if (tensor.has_data()) {
    // A string's bytes are aligned for any element, so they are used where they are.
    input.bytes = std::as_bytes(std::span(tensor.data()));
    return CheckAmount(tensor.layout(), spec, std::ssize(input.bytes), needed, "bytes");
  }
  if (tensor.has_streamed()) {
    TW_RETURN_IF_ERROR(exchange_.CheckStreamed(tensor.streamed()));
    input.incoming_bytes = tensor.streamed().size();
    return CheckAmount(tensor.layout(), spec, tensor.streamed().size(), needed, "bytes");
  }
  if (tensor.has_shared()) {
    TW_ASSIGN_OR_RETURN(SharedBytes shared, FindShared(tensor.shared(), spec.dtype, needed, call_));
    input.region = std::move(shared.region);
    input.bytes = shared.bytes;
    return absl::OkStatus();
  }
  if (tensor.values().empty() && needed > 0) {
    return Invalid("the tensor has no data, values, handle or other storage");
  }
  if (IsBlockFormat(spec.dtype) && !tensor.values().empty()) {
    return Invalid(Name(spec.dtype), " cannot be given as values");
  }
  input.incoming_bytes = tensor.values_size() * SizeOf(spec.dtype);
  return CheckAmount(tensor.layout(), spec, tensor.values_size(), needed / SizeOf(spec.dtype),
                     "values");
}

absl::Status Inputs::PlanKeeping(Input& input, const TensorSpec& spec) {
  TW_RETURN_IF_ERROR(call_.resources.store.CheckFits(DenseBytes(spec)));
  input.kept = spec;
  if (input.incoming_bytes == DenseBytes(spec) && spec.view.kind() == ViewKind::kContiguous &&
      spec.view.offset() == 0) {
    return absl::OkStatus();
  }
  TW_ASSIGN_OR_RETURN(input.to_row_major,
                      PlanMaterialize({spec}, RowMajorLayout{}, call_.resources.cpu));
  return absl::OkStatus();
}

std::vector<Operand> Inputs::Operands() {
  std::vector<Operand> operands;
  operands.reserve(inputs_.size());
  for (Input& input : inputs_) {
    PackCache* packed = input.resident.get();
    if (packed == nullptr && input.forms) packed = &*input.forms;
    operands.push_back({input.bytes.data(), packed});
  }
  return operands;
}

int64_t Inputs::BytesToReserve() const {
  int64_t total = 0;
  for (const Input& input : inputs_) {
    int64_t bytes = input.kept ? Store::Charge(DenseBytes(*input.kept)) : 0;
    if (input.incoming_bytes && !IsAdopted(input)) {
      bytes += MemoryBudget::BorrowedSize(*input.incoming_bytes);
    }
    if (input.to_row_major != nullptr) {
      bytes += MemoryBudget::BorrowedSize(input.to_row_major->info().scratch_bytes);
    }
    total = SaturatingSum(total, bytes);
  }
  return total;
}

int64_t Inputs::ResidentBytes() const {
  std::set<const Resident*> counted;
  int64_t bytes = program_ != nullptr ? program_->content().bytes : 0;
  for (const Input& input : inputs_) {
    if (input.resident != nullptr && counted.insert(input.resident.get()).second) {
      bytes += input.resident->content().bytes;
    }
  }
  return bytes;
}

absl::Status Inputs::Receive(Reservation& memory) {
  MemoryBudget& budget = call_.resources.budget;
  std::vector<Destination> destinations;
  for (Input& input : inputs_) {
    if (!input.incoming_bytes) continue;
    const int64_t size = *input.incoming_bytes;
    TW_ASSIGN_OR_RETURN(input.block, IsAdopted(input)
                                         ? budget.Allocate(memory.Split(Store::Charge(size)), size)
                                         : budget.Borrow(memory, size, call_.caller.tenant));
    const std::span bytes(input.block.data(), static_cast<size_t>(size));
    input.bytes = bytes;
    const auto& [label, tensor, constant] = *input.source;
    if (tensor->has_streamed()) {
      destinations.push_back({&label, tensor->streamed().id(), bytes});
    } else {
      TW_RETURN_IF_ERROR(Annotate(ConvertValues(*tensor, bytes.data()), label));
    }
  }
  TW_RETURN_IF_ERROR(exchange_.Receive(destinations));

  if (std::ranges::none_of(inputs_, [](const Input& input) { return input.kept.has_value(); })) {
    return absl::OkStatus();
  }
  KeepJob job(*this, memory);
  return call_.Schedule(job);
}

absl::Status Inputs::Keep(Input& input, Reservation& memory) {
  const TensorSpec& spec = input.kept.value();
  Content content = {.bytes = DenseBytes(spec), .dtype = spec.dtype, .shape = spec.shape()};
  if (IsAdopted(input)) {
    content.block = std::move(input.block);
  } else {
    // The hash is taken of the copy, since the caller can still change what is in shared memory.
    MemoryBudget& budget = call_.resources.budget;
    TW_ASSIGN_OR_RETURN(content.block,
                        budget.Allocate(memory.Split(Store::Charge(content.bytes)), content.bytes));
    TW_ASSIGN_OR_RETURN(
        const Block scratch,
        budget.Borrow(memory, input.to_row_major->info().scratch_bytes, call_.caller.tenant));
    TW_RETURN_IF_ERROR(input.to_row_major->Run({{input.bytes.data()}}, {content.block.data()},
                                               call_.MakeContext(scratch)));
    input.block = Block();
    input.region = nullptr;
  }
  TW_ASSIGN_OR_RETURN(content.handle, HashContent(content, *call_.caller.cancellation));
  Store::Insertion insertion =
      call_.resources.store.Insert(call_.caller.tenant, std::move(content));
  input.resident = std::move(insertion.resident);
  input.stored = std::move(insertion.status);
  input.bytes = ElementsOf(*input.resident);
  return absl::OkStatus();
}

void Inputs::ReleaseBuffers() {
  for (Input& input : inputs_) input.block = Block();
}

bool Inputs::MakePrivate(size_t index) {
  Input& input = inputs_.at(index);
  if (input.region == nullptr) return true;
  MemoryBudget& budget = call_.resources.budget;
  const int64_t size = std::ssize(input.bytes);
  std::optional<Reservation> memory = budget.TryReserve(Account::kWork, size);
  if (!memory) return false;
  absl::StatusOr<Block> copy = budget.Allocate(*std::move(memory), size);
  if (!copy.ok()) return false;
  wire::CopyBytes(input.bytes, copy->data());
  input.block = *std::move(copy);
  input.bytes = {input.block.data(), input.bytes.size()};
  input.region = nullptr;
  return true;
}

}  // namespace tilewire::server
