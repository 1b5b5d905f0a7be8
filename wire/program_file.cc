// Reads both versions of the program file, and writes the second.
#include "tilewire/wire/program_file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/escaping.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/protobuf_versions.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::wire {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::string_view kMagic = "TILEWIRE";
constexpr uint32_t kVersion = 2;
constexpr size_t kAlignment = 64;
constexpr std::array<std::byte, kAlignment> kZeros = {};

Bytes BytesOfText(std::string_view text) { return std::as_bytes(std::span(text)); }

Bytes PaddingAt(size_t position) { return Bytes(kZeros).first(-position % kAlignment); }

std::string Checksum(Bytes front) {
  Sha256 hash;
  hash.Update(front);
  return absl::HexStringToBytes(hash.Finish());
}

class Reader {
 public:
  explicit Reader(Bytes file) : file_(file) {}

  Bytes taken() const { return file_.first(position_); }
  size_t left() const { return file_.size() - position_; }

  absl::StatusOr<Bytes> Take(uint64_t size) {
    if (size > left()) return Invalid("the file is cut short");
    return file_.subspan(std::exchange(position_, position_ + size), size);
  }

  absl::Status Expect(Bytes expected, const char* otherwise) {
    TW_ASSIGN_OR_RETURN(const Bytes found, Take(expected.size()));
    return std::ranges::equal(found, expected) ? absl::OkStatus() : Invalid(otherwise);
  }

 private:
  Bytes file_;
  size_t position_ = 0;
};

absl::StatusOr<v1::SavedProgram> ReadHeader(Reader& reader) {
  if (!reader.Expect(BytesOfText(kMagic), "").ok()) return Invalid("not a Tilewire program file");
  uint64_t size = 0;
  TW_ASSIGN_OR_RETURN(const Bytes length, reader.Take(sizeof(size)));
  std::memcpy(&size, length.data(), sizeof(size));
  TW_ASSIGN_OR_RETURN(const Bytes bytes, reader.Take(size));

  // Protobuf would log text that is not UTF-8, which is what damage often makes.
  const QuietParsing quiet;
  v1::SavedProgram header;
  if (size > kMaxMessageBytes || !header.ParseFromArray(bytes.data(), static_cast<int>(size))) {
    return Invalid("the header is damaged");
  }
  if (header.version() < 1 || header.version() > kVersion) {
    return Invalid("the file has version ", header.version(), ", and only versions 1 to ", kVersion,
                   " are known: it is damaged, or from a later release");
  }
  if (header.version() == 1) {
    if (header.program_checksum().empty()) return header;
    return Invalid("the header is damaged: version 1 has no checksum");
  }
  TW_RETURN_IF_ERROR(reader.Expect(BytesOfText(Checksum(reader.taken())),
                                   "the header is damaged: its checksum does not match"));
  return header;
}

absl::StatusOr<SavedWeight> ReadWeight(const v1::Tensor& tensor, uint32_t version, Reader& reader) {
  TW_ASSIGN_OR_RETURN(const TensorSpec spec, Annotate(StoredSpec(tensor), "the header is damaged"));
  const int64_t size = BytesOf(spec.dtype, ElementCount(spec.shape()));
  if (version > 1) {
    TW_RETURN_IF_ERROR(
        reader.Expect(PaddingAt(reader.taken().size()), "the padding before a tensor is damaged"));
  } else if (std::cmp_not_equal(tensor.streamed().size(), size)) {
    return Invalid("a tensor of shape ", ToString(spec.shape()), " cannot have ",
                   tensor.streamed().size(), " bytes");
  }
  TW_ASSIGN_OR_RETURN(const Bytes bytes, reader.Take(size));
  return SavedWeight{TensorHandle(spec.dtype, spec.shape(), bytes), spec.dtype, spec.shape(),
                     bytes};
}

void CollectHandles(const google::protobuf::Message& message, std::set<std::string>& handles) {
  if (message.GetDescriptor() == v1::Tensor::descriptor()) {
    handles.insert(static_cast<const v1::Tensor&>(message).handle());
    return;
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      CollectHandles(reflection.GetMessage(message, field), handles);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      CollectHandles(reflection.GetRepeatedMessage(message, field, i), handles);
    }
  }
}

}  // namespace

absl::StatusOr<ProgramFile> ParseProgramFile(Bytes file) {
  Reader reader(file);
  TW_ASSIGN_OR_RETURN(v1::SavedProgram header, ReadHeader(reader));
  ProgramFile parsed{header.version(), std::move(*header.mutable_program()),
                     header.program_checksum()};
  parsed.outputs.assign(header.outputs().begin(), header.outputs().end());
  // Version 1 has a weight's handle only where the program uses it.
  std::set<std::string> used;
  if (parsed.version == 1) CollectHandles(parsed.program, used);
  for (const v1::Tensor& tensor : header.tensors()) {
    TW_ASSIGN_OR_RETURN(SavedWeight weight, ReadWeight(tensor, parsed.version, reader));
    if (parsed.version == 1 ? !used.contains(weight.handle) : weight.handle != tensor.handle()) {
      return Invalid("tensor ", parsed.weights.size(), " is damaged: its hash does not match");
    }
    parsed.weights.push_back(std::move(weight));
  }
  if (reader.left() > 0) {
    return Invalid("the file is damaged: ", reader.left(), " bytes follow its end");
  }
  return parsed;
}

std::vector<Bytes> EncodeProgramFile(const v1::Program& program,
                                     std::span<const SavedWeight> weights, std::string& front) {
  v1::SavedProgram header;
  header.set_version(kVersion);
  *header.mutable_program() = program;
  header.set_program_checksum(ProgramHandle(program));
  for (const SavedWeight& weight : weights) {
    v1::Tensor& tensor = *header.add_tensors();
    tensor.set_dtype(ToProto(weight.dtype));
    *tensor.mutable_layout() = ToLayout(weight.shape);
    tensor.set_handle(weight.handle);
  }
  const uint64_t size = header.ByteSizeLong();
  front = kMagic;
  front.append(reinterpret_cast<const char*>(&size), sizeof(size));
  std::ignore = header.AppendToString(&front);
  front += Checksum(BytesOfText(front));

  std::vector<Bytes> parts = {BytesOfText(front)};
  size_t position = front.size();
  for (const SavedWeight& weight : weights) {
    const Bytes padding = PaddingAt(position);
    parts.insert(parts.end(), {padding, weight.bytes});
    position += padding.size() + weight.bytes.size();
  }
  return parts;
}

}  // namespace tilewire::wire
