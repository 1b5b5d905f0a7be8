// Brings a program into its one stored form, and hashes it.
#include "tilewire/server/core/programs.h"

#include <algorithm>
#include <utility>

#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

class HashingStream final : public google::protobuf::io::CopyingOutputStream {
 public:
  explicit HashingStream(wire::Sha256& hash) : hash_(hash) {}

  bool Write(const void* buffer, int size) override {
    hash_.Update(std::span(static_cast<const std::byte*>(buffer), static_cast<size_t>(size)));
    return true;
  }

 private:
  wire::Sha256& hash_;
};

// The bytes that a constant has in the stored program.
int64_t InlineBytes(const Input& input) {
  if (!input.source->constant || input.source->tensor->has_handle() || input.kept) return 0;
  return input.incoming_bytes.value_or(std::ssize(input.bytes));
}

int64_t StoredProgramBytes(const Inputs& inputs, const MessageCost& request_cost) {
  int64_t bytes = request_cost.structure_bytes;
  for (const Input& input : inputs.all()) bytes = SaturatingSum(bytes, InlineBytes(input));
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

std::string ProgramHandle(const v1::Program& program) {
  wire::Sha256 hash;
  hash.Update("tilewire.program.v1");
  HashingStream hashing(hash);
  google::protobuf::io::CopyingOutputStreamAdaptor stream(&hashing);
  // Fields are written in the order of their numbers, and a program holds no map.
  program.SerializeToZeroCopyStream(&stream);
  stream.Flush();
  return hash.Finish();
}

absl::StatusOr<int64_t> BytesToStoreProgram(const Inputs& inputs, const MessageCost& request_cost,
                                            const Store& store) {
  int64_t bytes = StoredProgramBytes(inputs, request_cost);
  TW_RETURN_IF_ERROR(store.CheckFits(bytes));
  // A kept constant is copied with the message before it gives way to its handle.
  for (const Input& input : inputs.all()) {
    if (input.source->constant && input.kept) bytes += std::ssize(input.source->tensor->data());
  }
  return bytes;
}

absl::StatusOr<Store::Insertion> StoreProgram(const v1::Program& program, const Inputs& inputs,
                                              const MessageCost& request_cost, Reservation& memory,
                                              Call& call) {
  const auto loaded = std::make_shared<LoadedProgram>();
  loaded->message = program;
  loaded->message.DiscardUnknownFields();
  loaded->graph_bytes = request_cost.structure_bytes;
  TW_ASSIGN_OR_RETURN(loaded->translation,
                      TranslateProgram(loaded->message, call.resources.limits));

  // Both lists end with the program's constants, in the same order.
  auto input = inputs.all().rbegin();
  const std::vector<Source>& sources = loaded->translation.sources;
  for (auto source = sources.rbegin(); source != sources.rend() && source->constant; ++source) {
    Normalize(*input++, const_cast<v1::Tensor&>(*source->tensor));  // Part of the copy above.
  }
  if (static_cast<int64_t>(loaded->message.ByteSizeLong()) > wire::kMaxMessageBytes) {
    return Invalid("the program's inline constants exceed 2 GiB; refer to them by handle");
  }

  Content content = {.handle = ProgramHandle(loaded->message),
                     .bytes = StoredProgramBytes(inputs, request_cost),
                     .program = loaded};
  content.block.reservation() = memory.Split(content.bytes);
  return call.resources.store.Insert(call.caller.tenant, std::move(content));
}

absl::Status CheckDeclaration(const v1::Input& declared, const TensorSpec& given) {
  TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(declared.dtype()));
  const auto agree = [](int64_t wanted, int64_t length) {
    return wanted == -1 || wanted == length;
  };
  if (dtype == given.dtype && std::ranges::equal(declared.shape(), given.shape(), agree)) {
    return absl::OkStatus();
  }
  return Invalid("the program takes ", Name(dtype), " ", ToString(wire::ToDims(declared.shape())),
                 ", but the tensor is ", Name(given.dtype), " ", ToString(given.shape()));
}

}  // namespace tilewire::server
