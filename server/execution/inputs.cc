// Allocates for incoming tensors, and copies, hashes and stores those that are kept.
#include "tilewire/server/execution/inputs.h"

#include <algorithm>
#include <utility>

#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/bytes.h"
#include "tilewire/wire/handle.h"

namespace tilewire::server {
namespace {

// Whether the buffer that the elements arrive in goes into the store as it is.
bool IsKeptInPlace(const Input& input) { return input.kept && input.to_row_major == nullptr; }

absl::StatusOr<std::string> HashContent(const Content& content, const Cancellation& cancellation) {
  constexpr int64_t kBytesBetweenChecks = 4 * kMiB;
  wire::Sha256 hash = wire::StartTensorHandle(content.dtype, content.shape);
  for (int64_t done = 0; done < content.bytes; done += kBytesBetweenChecks) {
    TW_RETURN_IF_ERROR(cancellation.Check());
    const int64_t size = std::min(kBytesBetweenChecks, content.bytes - done);
    hash.Update(std::span(content.memory.data() + done, static_cast<size_t>(size)));
  }
  return hash.Finish();
}

// Copying and hashing take processor time, so they wait their turn like any other work.
class KeepJob final : public Job {
 public:
  KeepJob(std::span<Input> inputs, Reservation& memory, Call& call)
      : inputs_(inputs), memory_(memory), call_(call) {}

  Size size() const override {
    Size size;
    for (const Input& input : inputs_) {
      if (input.kept) size.bytes += DenseBytes(*input.kept);
    }
    constexpr int64_t kOperationsPerHashedByte = 64;
    size.operations = SaturatingProduct(size.bytes, kOperationsPerHashedByte);
    return size;
  }

  absl::Status RunAlone() override {
    call_.record.phases.Enter(Phase::kCompute);
    for (Input& input : inputs_) {
      if (input.kept) TW_RETURN_IF_ERROR(Keep(input, *input.kept));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Keep(Input& input, const TensorSpec& spec) {
    Content content = {.bytes = DenseBytes(spec), .dtype = spec.dtype, .shape = spec.shape()};
    if (IsKeptInPlace(input)) {
      content.memory = std::move(input.buffer);
    } else {
      // The hash is taken of the copy, since the caller can still change what is in shared memory.
      MemoryBudget& budget = call_.resources.budget;
      TW_ASSIGN_OR_RETURN(
          content.memory,
          budget.Allocate(memory_.Split(Store::Charge(content.bytes)), content.bytes));
      TW_ASSIGN_OR_RETURN(
          const ReservedBuffer scratch,
          budget.Borrow(memory_, input.to_row_major->info().scratch_bytes, call_.caller.tenant));
      TW_RETURN_IF_ERROR(input.to_row_major->Run({{input.bytes.data()}}, {content.memory.data()},
                                                 call_.MakeContext(scratch)));
      input.buffer = ReservedBuffer();
      input.region = nullptr;
    }
    TW_ASSIGN_OR_RETURN(content.handle, HashContent(content, *call_.caller.cancellation));
    Store::Insertion insertion =
        call_.resources.store.Insert(call_.caller.tenant, std::move(content));
    input.resident = std::move(insertion.resident);
    input.store_status = std::move(insertion.status);
    input.bytes = input.is_operand ? input.resident->elements() : std::span<const std::byte>();
    return absl::OkStatus();
  }

  std::span<Input> inputs_;
  Reservation& memory_;
  Call& call_;
};

}  // namespace

absl::Status SharedBytes::Fit(DType dtype, int64_t needed) {
  const int64_t offset = bytes.data() - region->data;
  const int64_t alignment = SizeOf(IsBlockFormat(dtype) ? DType::kFloat16 : dtype);
  if (offset % alignment != 0) {
    return Invalid("shared.offset ", offset, " is no multiple of ", alignment);
  }
  if (std::ssize(bytes) < needed) {
    return Invalid("shared.size is ", bytes.size(), ", but the layout needs ", needed, " bytes");
  }
  bytes = bytes.first(static_cast<size_t>(needed));
  return absl::OkStatus();
}

absl::Status Input::PlanKeeping(const TensorSpec& stored_spec, const Resources& resources) {
  TW_RETURN_IF_ERROR(resources.store.CheckFits(DenseBytes(stored_spec)));
  kept = stored_spec;
  if (incoming_bytes == DenseBytes(stored_spec) &&
      stored_spec.view.kind() == ViewKind::kContiguous && stored_spec.view.offset() == 0) {
    return absl::OkStatus();
  }
  TW_ASSIGN_OR_RETURN(to_row_major,
                      PlanMaterialize({stored_spec}, RowMajorLayout{}, resources.cpu));
  return absl::OkStatus();
}

bool Input::MakePrivate(MemoryBudget& budget) {
  if (region == nullptr) return true;
  std::optional<Reservation> memory = budget.TryReserve(Account::kWork, std::ssize(bytes));
  if (!memory) return false;
  absl::StatusOr<ReservedBuffer> copy = budget.Allocate(*std::move(memory), std::ssize(bytes));
  if (!copy.ok()) return false;
  wire::CopyBytes(bytes, copy->data());
  buffer = *std::move(copy);
  bytes = {buffer.data(), bytes.size()};
  region = nullptr;
  return true;
}

int64_t BytesToReceive(std::span<const Input> inputs) {
  int64_t total = 0;
  for (const Input& input : inputs) {
    int64_t bytes = input.kept ? Store::Charge(DenseBytes(*input.kept)) : 0;
    if (input.incoming_bytes && !IsKeptInPlace(input)) {
      bytes += MemoryBudget::BorrowedSize(*input.incoming_bytes);
    }
    if (input.to_row_major != nullptr) {
      bytes += MemoryBudget::BorrowedSize(input.to_row_major->info().scratch_bytes);
    }
    total = SaturatingSum(total, bytes);
  }
  return total;
}

absl::Status ReceiveInputs(std::span<Input> inputs, absl::FunctionRef<absl::Status()> fill,
                           Reservation& memory, Call& call) {
  MemoryBudget& budget = call.resources.budget;
  for (Input& input : inputs) {
    if (!input.incoming_bytes) continue;
    const int64_t size = *input.incoming_bytes;
    TW_ASSIGN_OR_RETURN(input.buffer, IsKeptInPlace(input)
                                          ? budget.Allocate(memory.Split(Store::Charge(size)), size)
                                          : budget.Borrow(memory, size, call.caller.tenant));
    input.bytes = {input.buffer.data(), static_cast<size_t>(size)};
  }
  TW_RETURN_IF_ERROR(fill());

  if (std::ranges::none_of(inputs, [](const Input& input) { return input.kept.has_value(); })) {
    return absl::OkStatus();
  }
  KeepJob job(inputs, memory, call);
  return call.Schedule(job);
}

}  // namespace tilewire::server
