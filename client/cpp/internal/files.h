// Reads and replaces whole files.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tilewire/client/internal/mapping.h"

namespace tilewire::internal {

// Owns an open file or socket. Negative is none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(number_);
  }

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }

 private:
  int number_;
};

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
  static absl::StatusOr<StagedFile> Write(const std::string& path,
                                          std::span<const std::span<const std::byte>> parts);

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
