// Turns a program file's weights into snapshots, and snapshots into a file.
#include "tilewire/client/internal/program_file.h"

#include <memory>
#include <utility>
#include <vector>

#include "tilewire/client/internal/files.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/bytes.h"
#include "tilewire/wire/mapped_file.h"
#include "tilewire/wire/program_file.h"

namespace tilewire::internal {
namespace {

absl::StatusOr<ResidentPtr> Copied(const wire::SavedWeight& weight) {
  TW_ASSIGN_OR_RETURN(Tensor content, Tensor::Allocate(weight.dtype, weight.shape));
  wire::CopyBytes(weight.bytes, content.storage().data());
  return std::make_shared<ResidentState>(weight.handle, std::move(content));
}

absl::StatusOr<ResidentPtr> Mapped(const wire::SavedWeight& weight,
                                   const std::shared_ptr<const wire::MappedFile>& file) {
  const TensorRef content(weight.dtype, weight.bytes.data(), weight.shape, {}, file);
  TW_RETURN_IF_ERROR(content.status());
  return std::make_shared<ResidentState>(weight.handle, content, file);
}

// `mapping` is null if the bytes were read. The weights of version 1 are not aligned.
absl::StatusOr<ProgramSource> Parse(std::span<const std::byte> bytes,
                                    const std::shared_ptr<const wire::MappedFile>& mapping) {
  TW_ASSIGN_OR_RETURN(wire::ProgramFile file, wire::ParseProgramFile(bytes));
  ProgramSource source{.program = std::move(file.program), .checksum = std::move(file.checksum)};
  for (const wire::SavedWeight& weight : file.weights) {
    TW_ASSIGN_OR_RETURN(source.weights[weight.handle],
                        mapping && file.version > 1 ? Mapped(weight, mapping) : Copied(weight));
  }
  return source;
}

}  // namespace

absl::StatusOr<ProgramSource> ReadProgramFile(const std::string& path) {
  if (const auto mapping = path == kStandardInput ? nullptr : wire::MappedFile::Open(path)) {
    return Annotate(Parse(mapping->bytes(), mapping), path);
  }
  TW_ASSIGN_OR_RETURN(const Block file, ReadFile(path));
  return Annotate(Parse(file.bytes, nullptr), path);
}

absl::Status WriteProgramFile(const std::string& path, const v1::Program& program,
                              const std::map<std::string, Tensor>& weights) {
  std::vector<wire::SavedWeight> saved;
  saved.reserve(weights.size());
  for (const auto& [handle, tensor] : weights) {
    saved.push_back({handle, tensor.dtype(), tensor.shape(), tensor.storage()});
  }
  std::string front;
  TW_ASSIGN_OR_RETURN(
      StagedFile file,
      StagedFile::Write(path, wire::EncodeProgramFile(program, saved, front), /*sync=*/true));
  return file.Commit();
}

}  // namespace tilewire::internal
