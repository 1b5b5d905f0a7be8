// Brings a program into its one stored form, and resolves its constants for execution.
#include "tilewire/server/service/programs.h"

#include <deque>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

// A call holds a pointer to each constant of a loaded program, and an operand while it runs.
constexpr int64_t kBytesForConstant = sizeof(std::shared_ptr<Resident>) + sizeof(Operand);

// Lets an inline constant keep its packed forms with its program's entry in the store.
class ConstantForms final : public PackCache {
 public:
  ConstantForms(Resident& entry, size_t index) : entry_(entry), index_(index) {}

  absl::StatusOr<std::shared_ptr<const Buffer>> GetOrBuild(const std::string& key, int64_t bytes,
                                                           Builder build) override {
    return entry_.GetOrBuild(absl::StrCat(index_, ":", key), bytes, build);
  }

 private:
  Resident& entry_;
  size_t index_;
};

// A Program with what its constants point to, apart from the message.
struct ResolvedProgram : Program {
  absl::Status AddConstant(const v1::Tensor& tensor, const Resident* resident, Resident& entry) {
    TW_ASSIGN_OR_RETURN(TensorSpec stored, resident != nullptr ? ResidentSpec(tensor, *resident)
                                                               : wire::StoredSpec(tensor));
    Constant& constant = constants.emplace_back();
    TW_ASSIGN_OR_RETURN(constant.spec,
                        wire::ApplySteps(std::move(stored), tensor, /*is_constant=*/true));
    constant.spec.resident = true;
    if (resident != nullptr) return absl::OkStatus();
    constant.operand = {std::as_bytes(std::span(tensor.data())).data(),
                        &forms.emplace_back(entry, constants.size())};
    if (tensor.values().empty()) return absl::OkStatus();
    const DType dtype = constant.spec.dtype;
    std::byte* elements = converted.emplace_back(tensor.values_size() * SizeOf(dtype)).data();
    constant.operand.data = elements;
    return ConvertValues(tensor, dtype, elements);
  }

  std::deque<ConstantForms> forms;
  std::vector<std::vector<std::byte>> converted;
};

absl::StatusOr<std::shared_ptr<const Program>> Resolve(Resident& entry, const Task& task) {
  const LoadedProgram& loaded = *entry.content().program;
  auto program = std::make_shared<ResolvedProgram>();
  program->identity = entry.content().handle;
  program->graph = loaded.translation.graph;
  program->graph_bytes = loaded.graph_bytes;
  program->loaded_bytes = entry.content().bytes;
  auto resident = task.resident_constants.begin();
  for (const Source& source : loaded.constants()) {
    TW_RETURN_IF_ERROR(
        Annotate(program->AddConstant(*source.tensor, (resident++)->get(), entry), source.label));
  }
  return program;
}

int64_t StoredProgramBytes(std::span<const Input> constants, const MessageCost& request_cost) {
  int64_t bytes = request_cost.structure_bytes;
  for (const Input& input : constants) {
    if (input.kept || input.resident != nullptr) continue;
    bytes = SaturatingSum(bytes, input.incoming_bytes.value_or(std::ssize(input.bytes)));
  }
  return Store::Charge(bytes);
}

void Normalize(const Input& input, v1::Tensor& constant) {
  if (input.kept) {
    constant.clear_dtype();
    constant.clear_layout();
    constant.clear_values();
    constant.set_handle(input.resident->content().handle);
  } else if (constant.has_streamed() || constant.has_shared()) {
    constant.set_data(input.bytes.data(), input.bytes.size());
  }
  constant.clear_keep();
}

}  // namespace

absl::Status CheckChecksum(const v1::LoadProgramRequest& request) {
  if (request.checksum().empty() || request.checksum() == wire::ProgramHandle(request.program())) {
    return absl::OkStatus();
  }
  return Invalid("the program is damaged: it does not have the checksum that came with it");
}

absl::StatusOr<int64_t> BytesToStoreProgram(std::span<const Input> constants,
                                            const MessageCost& request_cost, const Store& store) {
  int64_t bytes = StoredProgramBytes(constants, request_cost);
  TW_RETURN_IF_ERROR(store.CheckFits(bytes));
  // A kept constant is copied with the message before it gives way to its handle.
  for (const Input& input : constants) {
    if (input.kept && input.region == nullptr) bytes += std::ssize(input.bytes);
  }
  return bytes;
}

absl::StatusOr<Store::Insertion> StoreProgram(const v1::Program& program,
                                              std::span<const Input> constants,
                                              const MessageCost& request_cost, Reservation& memory,
                                              Call& call) {
  const auto loaded = std::make_shared<LoadedProgram>();
  loaded->message = program;
  loaded->message.DiscardUnknownFields();
  loaded->graph_bytes = request_cost.structure_bytes;
  TW_ASSIGN_OR_RETURN(loaded->translation,
                      TranslateProgram(loaded->message, call.resources.limits));

  for (size_t i = 0; i < constants.size(); ++i) {
    // The tensor is part of the copy that was made above.
    Normalize(constants[i], const_cast<v1::Tensor&>(*loaded->constants()[i].tensor));
  }
  if (static_cast<int64_t>(loaded->message.ByteSizeLong()) > wire::kMaxMessageBytes) {
    return Invalid("the program's inline constants exceed 2 GiB; refer to them by handle");
  }

  Content content = {.handle = wire::ProgramHandle(loaded->message),
                     .bytes = StoredProgramBytes(constants, request_cost),
                     .program = loaded};
  content.memory.reservation() = memory.Split(content.bytes);
  return call.resources.store.Insert(call.caller.tenant, std::move(content));
}

absl::Status UseLoadedProgram(const std::shared_ptr<Resident>& entry, InputReader& reader,
                              Call& call, Task& task) {
  const LoadedProgram& loaded = *entry->content().program;
  const std::span<const Source> constants = loaded.constants();
  TW_RETURN_IF_ERROR(call.ReserveForRequest(std::ssize(constants) * kBytesForConstant));
  task.resident_constants.reserve(constants.size());
  for (const Source& source : constants) {
    const v1::Tensor& tensor = *source.tensor;
    task.resident_constants.push_back(tensor.has_handle() ? reader.Find(tensor.handle()) : nullptr);
  }
  TW_RETURN_IF_ERROR(reader.CheckNoneMissing());

  const std::lock_guard lock(loaded.program_mutex);
  if (loaded.program == nullptr) {
    TW_ASSIGN_OR_RETURN(loaded.program, Resolve(*entry, task));
  }
  // The entry owns the program, so it is what the task must keep alive.
  task.program = {entry, loaded.program.get()};
  return absl::OkStatus();
}

}  // namespace tilewire::server
