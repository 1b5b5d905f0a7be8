// Whole-file input and output on POSIX calls.
#include "tilewire/client/internal/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/bytes.h"

namespace tilewire::internal {
namespace {

constexpr int64_t kFirstReadBytes = 4096;
constexpr mode_t kNewFileMode = 0666;

absl::Status FileError(const std::string& path) {
  return Invalid(path, ": ", std::generic_category().message(errno));
}

bool WriteAll(const Descriptor& file, std::span<const std::span<const std::byte>> parts) {
  for (std::span<const std::byte> part : parts) {
    while (!part.empty()) {
      const ssize_t written = TEMP_FAILURE_RETRY(write(file.get(), part.data(), part.size()));
      if (written < 0) return false;
      part = part.subspan(written);
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<Block> ReadFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0) return FileError(path);

  // A pipe has no size, so the block grows. One spare byte lets a file's end show without that.
  TW_ASSIGN_OR_RETURN(Block block, AllocateBlock(std::max(status.st_size + 1, kFirstReadBytes)));
  size_t size = 0;
  while (true) {
    if (size == block.bytes.size()) {
      TW_ASSIGN_OR_RETURN(Block larger, AllocateBlock(2 * std::ssize(block.bytes)));
      wire::CopyBytes(block.bytes, larger.bytes.data());
      block = std::move(larger);
    }
    const std::span<std::byte> rest = block.bytes.subspan(size);
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), rest.data(), rest.size()));
    if (count < 0) return FileError(path);
    if (count == 0) return Block{block.bytes.first(size), std::move(block.owner)};
    size += count;
  }
}

absl::StatusOr<std::string> ReadText(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const Block block, ReadFile(path));
  return std::string(reinterpret_cast<const char*>(block.bytes.data()), block.bytes.size());
}

absl::StatusOr<StagedFile> StagedFile::Write(const std::string& path,
                                             std::span<const std::span<const std::byte>> parts) {
  StagedFile staged;
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    const Descriptor device(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!device.valid() || !WriteAll(device, parts)) return FileError(path);
    return staged;
  }

  // A link keeps pointing at the file, and the file keeps its permissions.
  std::error_code unresolved;
  staged.path_ = std::filesystem::canonical(path, unresolved);
  if (unresolved) staged.path_ = path;
  const std::string temporary = absl::StrCat(staged.path_, ".", std::random_device()(), ".tmp");
  const Descriptor file(
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode));
  if (!file.valid()) return FileError(path);
  staged.temporary_ = temporary;
  if (exists) fchmod(file.get(), existing.st_mode & ACCESSPERMS);
  if (!WriteAll(file, parts)) return FileError(path);
  return staged;
}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status StagedFile::Commit() {
  if (!temporary_.empty() && rename(temporary_.c_str(), path_.c_str()) != 0)
    return FileError(path_);
  temporary_.clear();
  return absl::OkStatus();
}

}  // namespace tilewire::internal
