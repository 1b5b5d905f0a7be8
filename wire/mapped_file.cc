// Maps a file, and tells a change to it by its size and time.
#include "tilewire/wire/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <utility>

namespace tilewire::wire {

std::shared_ptr<const MappedFile> MappedFile::Open(const std::string& path) {
  // A named pipe is not even opened, since closing it again would end its writer.
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() || fstat(file.get(), &status) != 0) return nullptr;
  void* first = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (first == MAP_FAILED) return nullptr;
  return std::shared_ptr<const MappedFile>(new MappedFile(std::move(file), status, first));
}

MappedFile::MappedFile(Descriptor file, const struct stat& opened, void* first)
    : file_(std::move(file)), opened_(opened), first_(first) {}

MappedFile::~MappedFile() { munmap(first_, opened_.st_size); }

bool MappedFile::IsUnchanged() const {
  struct stat now = {};
  return fstat(file_.get(), &now) == 0 && now.st_size == opened_.st_size &&
         now.st_mtim.tv_sec == opened_.st_mtim.tv_sec &&
         now.st_mtim.tv_nsec == opened_.st_mtim.tv_nsec;
}

}  // namespace tilewire::wire
