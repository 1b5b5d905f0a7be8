// Tells whether any of some files has changed, without reading them.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>

#include "absl/status/status.h"

namespace tilewire::server {

// Links are followed, so pointing one elsewhere is a change. So is a file's coming or going.
class FileStamps {
 public:
  bool operator==(const FileStamps&) const = default;

  // A file that is known already keeps the stamp that it had.
  void Add(const std::filesystem::path& file) { stamps_.emplace(file, StampOf(file)); }

  // The same files, as they are now.
  FileStamps Now() const {
    FileStamps now;
    for (const auto& [file, stamp] : stamps_) now.Add(file);
    return now;
  }

  absl::Status CheckUnchanged() const {
    return Now() == *this ? absl::OkStatus() : absl::AbortedError("its files are changing");
  }

  using Stamp = std::array<int64_t, 5>;

  static Stamp StampOf(const std::filesystem::path& file) {
    struct stat status = {};
    if (stat(file.c_str(), &status) != 0) return {};
    // Unlike the time of modification, that of the last change cannot be copied from another file.
    return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino),
            status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }

 private:
  std::map<std::filesystem::path, Stamp> stamps_;
};

}  // namespace tilewire::server
