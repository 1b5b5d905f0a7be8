// The program file: a magic word, the length of a header, the header, and the weights' bytes.
#include "tilewire/client/internal/program_file.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "tilewire/client/internal/files.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::internal {
namespace {

constexpr std::string_view kMagic = "TILEWIRE";
constexpr uint32_t kVersion = 1;

// Removes `size` bytes from the front of `rest`.
absl::StatusOr<std::span<std::byte>> Take(std::span<std::byte>& rest, uint64_t size) {
  if (size > rest.size()) return Invalid("the file is cut short");
  const std::span<std::byte> taken = rest.first(size);
  rest = rest.subspan(size);
  return taken;
}

absl::StatusOr<v1::SavedProgram> TakeHeader(std::span<std::byte>& rest) {
  const absl::StatusOr<std::span<std::byte>> magic = Take(rest, kMagic.size());
  if (!magic.ok() || !std::ranges::equal(*magic, std::as_bytes(std::span(kMagic)))) {
    return Invalid("not a Tilewire program file");
  }
  uint64_t size = 0;
  TW_ASSIGN_OR_RETURN(const std::span<std::byte> length, Take(rest, sizeof(size)));
  std::memcpy(&size, length.data(), sizeof(size));
  TW_ASSIGN_OR_RETURN(const std::span<std::byte> bytes, Take(rest, size));
  v1::SavedProgram header;
  if (size > wire::kMaxMessageBytes ||
      !header.ParseFromArray(bytes.data(), static_cast<int>(size))) {
    return Invalid("the header is damaged");
  }
  if (header.version() != kVersion) {
    return Invalid("the file has version ", header.version(), ", but this client reads version ",
                   kVersion);
  }
  return header;
}

absl::StatusOr<ProgramSource> Parse(const Block& file) {
  std::span<std::byte> rest = file.bytes;
  TW_ASSIGN_OR_RETURN(v1::SavedProgram header, TakeHeader(rest));
  ProgramSource source{std::move(*header.mutable_program())};
  for (const v1::Tensor& message : header.tensors()) {
    TW_ASSIGN_OR_RETURN(const TensorSpec spec, wire::StoredSpec(message));
    TW_ASSIGN_OR_RETURN(const std::span<std::byte> bytes, Take(rest, message.streamed().size()));
    Tensor content(spec.dtype, spec.shape(), RowMajorLayout{}, bytes, file.owner);
    TW_RETURN_IF_ERROR(content.status());
    const ResidentPtr resident = ResidentState::Of(std::move(content));
    source.weights[resident->handle()] = resident;
  }
  if (!rest.empty()) return Invalid(rest.size(), " bytes follow the last tensor");
  return source;
}

}  // namespace

absl::StatusOr<ProgramSource> ReadProgramFile(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const Block file, ReadFile(path));
  return Annotate(Parse(file), path);
}

absl::Status WriteProgramFile(const std::string& path, const v1::Program& program,
                              std::span<const Tensor> weights) {
  v1::SavedProgram header;
  header.set_version(kVersion);
  *header.mutable_program() = program;
  for (const Tensor& tensor : weights) {
    v1::Tensor& message = *header.add_tensors();
    DescribeElements(tensor, &message);
    message.mutable_streamed()->set_id(header.tensors_size() - 1);
    message.mutable_streamed()->set_size(std::ssize(tensor.storage()));
  }
  const std::string serialized = header.SerializeAsString();
  const uint64_t size = serialized.size();
  std::vector<std::span<const std::byte>> parts = {std::as_bytes(std::span(kMagic)),
                                                   std::as_bytes(std::span(&size, 1)),
                                                   std::as_bytes(std::span(serialized))};
  for (const Tensor& tensor : weights) parts.emplace_back(tensor.storage());
  TW_ASSIGN_OR_RETURN(StagedFile file, StagedFile::Write(path, parts));
  return file.Commit();
}

}  // namespace tilewire::internal
