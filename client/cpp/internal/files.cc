// Whole-file input and output on POSIX calls.
#include "tilewire/client/internal/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/bytes.h"

namespace tilewire::internal {
namespace {

constexpr int64_t kFirstReadBytes = 4096;
constexpr mode_t kNewFileMode = 0666;
constexpr mode_t kPrivateMode = 0600;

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

Descriptor Open(const std::string& path, int access) {
  const bool reads = access == O_RDONLY;
  if (path == (reads ? kStandardInput : kStandardOutput)) {
    return Descriptor(fcntl(reads ? STDIN_FILENO : STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  }
  return Descriptor(open(path.c_str(), access | O_CLOEXEC));
}

// Where a chain of links ends, whether or not a file is there. The chain must have no loop.
std::filesystem::path FollowLinks(const std::filesystem::path& path) {
  std::error_code is_no_link;
  const std::filesystem::path target = std::filesystem::read_symlink(path, is_no_link);
  return is_no_link ? path : FollowLinks(path.parent_path() / target);
}

// Only a privileged process may give a file away, so the owner is kept only where that is allowed.
void CopyPermissions(const struct stat& from, const Descriptor& to) {
  if (fchown(to.get(), from.st_uid, from.st_gid) != 0) {
    std::ignore = fchown(to.get(), static_cast<uid_t>(-1), from.st_gid);
  }
  fchmod(to.get(), from.st_mode & ALLPERMS);
}

}  // namespace

absl::StatusOr<Block> ReadFile(const std::string& path) {
  const Descriptor file = Open(path, O_RDONLY);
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
                                             std::span<const std::span<const std::byte>> parts,
                                             bool sync) {
  StagedFile staged;
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (path == kStandardOutput || (exists && !S_ISREG(existing.st_mode))) {
    const Descriptor device = Open(path, O_WRONLY);
    if (!device.valid() || !WriteAll(device, parts)) return FileError(path);
    return staged;
  }
  if (!exists && errno != ENOENT) return FileError(path);

  // A link keeps pointing at the file, and nobody may open the new file who could not open the old.
  const std::filesystem::path target = FollowLinks(path);
  staged.path_ = target;
  const std::string temporary =
      target.parent_path() / absl::StrCat("tilewire-", std::random_device()(), ".partial");
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             exists ? kPrivateMode : kNewFileMode));
  if (!file.valid()) return FileError(path);
  staged.temporary_ = temporary;
  if (!WriteAll(file, parts) || (sync && fsync(file.get()) != 0)) return FileError(path);
  if (exists) CopyPermissions(existing, file);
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

absl::string_view TrimToken(absl::string_view text) {
  return absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

}  // namespace tilewire::internal
