// A whole file, mapped for reading.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "tilewire/wire/descriptor.h"

namespace tilewire::wire {

class MappedFile {
 public:
  // Null for what cannot be mapped, such as a pipe or a missing or empty file.
  static std::shared_ptr<const MappedFile> Open(const std::string& path);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(first_), static_cast<size_t>(opened_.st_size)};
  }

  // False once someone has written to the file. Its bytes must then be left alone, since those past
  // a new end raise SIGBUS. Deleting the file or renaming another over it changes nothing here.
  bool IsUnchanged() const;

 private:
  MappedFile(Descriptor file, const struct stat& opened, void* first);

  Descriptor file_;
  struct stat opened_;
  void* first_;
};

}  // namespace tilewire::wire
