// Reads and replaces whole files.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tilewire/client/internal/mapping.h"
#include "tilewire/wire/descriptor.h"

namespace tilewire::internal {

using wire::Descriptor;

// These two paths stand for the open descriptors, which the process may not be allowed to reopen.
inline constexpr char kStandardInput[] = "/dev/stdin";
inline constexpr char kStandardOutput[] = "/dev/stdout";

// Errors name the path.
absl::StatusOr<Block> ReadFile(const std::string& path);
absl::StatusOr<std::string> ReadText(const std::string& path);

// A file's next content, which takes its place only on Commit. A device or a pipe is written at
// once.
class StagedFile {
 public:
  // With `sync` the content reaches the disk first, so that even a power cut leaves a whole file.
  static absl::StatusOr<StagedFile> Write(const std::string& path,
                                          std::span<const std::span<const std::byte>> parts,
                                          bool sync = false);

  StagedFile(StagedFile&& other) noexcept
      : path_(std::move(other.path_)), temporary_(std::exchange(other.temporary_, {})) {}
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  absl::Status Commit();

 private:
  StagedFile() = default;

  std::string path_;
  std::string temporary_;
};

// A token as a file may hold it, without its byte-order mark and the white space around it.
absl::string_view TrimToken(absl::string_view text);

}  // namespace tilewire::internal
