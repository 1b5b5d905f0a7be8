// Creates memfds and passes them to a server over its Unix socket.
#include "tilewire/client/internal/shared_memory.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/strings/strip.h"
#include "tilewire/engine/tensor/shape.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::internal {
namespace {

using std::chrono::steady_clock;

constexpr size_t kMaxStagedRegions = 64;
constexpr int64_t kSlabBytes = int64_t{8} << 20;
constexpr int64_t kMaxBytesInSlab = kSlabBytes / 8;

absl::Status Failure(absl::StatusCode code, const char* action) {
  return {code,
          absl::StrCat("shared memory: ", action, ": ", std::generic_category().message(errno))};
}

absl::StatusOr<Descriptor> Connect(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) {
    return absl::UnavailableError("shared memory: the socket's path is too long");
  }
  std::ranges::copy(path, address.sun_path);
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    return Failure(absl::StatusCode::kUnavailable, "connect");
  }
  return connection;
}

bool SendDescriptor(const Descriptor& connection, int descriptor) {
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof(int));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof(int));
  return TEMP_FAILURE_RETRY(sendmsg(connection.get(), &message, MSG_NOSIGNAL)) == 1;
}

bool AwaitReply(const Descriptor& connection, steady_clock::time_point give_up) {
  pollfd watched = {.fd = connection.get(), .events = POLLIN};
  const auto milliseconds_left = [&] {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(give_up - steady_clock::now());
    return std::max(static_cast<int>(left.count()), 0);
  };
  return TEMP_FAILURE_RETRY(poll(&watched, 1, milliseconds_left())) == 1;
}

absl::StatusOr<std::string> ReceiveId(const Descriptor& connection,
                                      steady_clock::time_point give_up) {
  std::array<char, 1024> buffer = {};
  size_t size = 0;
  while (size == 0 || buffer[size - 1] != '\n') {
    const ssize_t count =
        AwaitReply(connection, give_up)
            ? recv(connection.get(), buffer.data() + size, buffer.size() - size, 0)
            : 0;
    if (count <= 0) return absl::UnavailableError("shared memory: the server did not answer");
    size += count;
  }
  absl::string_view line(buffer.data(), size - 1);
  if (absl::ConsumePrefix(&line, "ok ")) return std::string(line);
  return absl::ResourceExhaustedError(absl::StrCat("shared memory: ", line));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Region>> Region::Create(int64_t size) {
  Descriptor file(memfd_create("tilewire", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || ftruncate(file.get(), size) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return Failure(absl::StatusCode::kResourceExhausted, "create");
  }
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Mapping> mapping, Mapping::Create(size, file.get()));
  return std::make_unique<Region>(std::move(file), std::move(mapping));
}

// All of the process's regions, for the handlers of fork.
struct Region::Registry {
  static Registry& Get() {
    static Registry& registry = *new Registry;
    static std::once_flag once;
    std::call_once(once, [] { pthread_atfork(BeforeFork, InParent, InChild); });
    return registry;
  }

  // The child may read a result that lies in a region, so the parent must not write another there.
  static void BeforeFork() {
    Get().mutex.lock();
    std::ranges::for_each(Get().regions, &Region::Retire);
  }

  static void InParent() { Get().mutex.unlock(); }

  static void InChild() {
    for (Region* region : Get().regions) {
      if (std::exchange(region->is_inherited_, true)) continue;
      std::ignore = mmap(region->bytes().data(), region->bytes().size(), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_FIXED, region->file_.get(), 0);
    }
    Get().mutex.unlock();
  }

  std::mutex mutex;
  std::set<Region*> regions;
};

Region::Region(Descriptor file, std::unique_ptr<Mapping> mapping)
    : file_(std::move(file)), mapping_(std::move(mapping)) {
  const std::scoped_lock lock(Registry::Get().mutex);
  Registry::Get().regions.insert(this);
}

Region::~Region() {
  const std::scoped_lock lock(Registry::Get().mutex);
  Registry::Get().regions.erase(this);
  if (is_inherited_) return;
  // Closing would not end a connection of which a forked process holds a copy.
  for (const Registration& registration : registrations_) {
    shutdown(registration.connection.get(), SHUT_RDWR);
  }
}

std::optional<std::string> Region::KnownId(const SharedSocket& socket) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(registrations_, [](const Registration& old) { return old.socket.expired(); });
  for (const Registration& registration : registrations_) {
    if (registration.socket.lock() == socket) return registration.id;
  }
  return std::nullopt;
}

absl::StatusOr<std::string> Region::IdAt(const SharedSocket& socket,
                                         steady_clock::time_point give_up) {
  if (std::optional<std::string> known = KnownId(socket)) return *std::move(known);
  // No lock is held meanwhile, since another call may have an earlier deadline.
  TW_ASSIGN_OR_RETURN(Descriptor connection, Connect(*socket));
  if (!SendDescriptor(connection, file_.get()))
    return Failure(absl::StatusCode::kUnavailable, "send");
  TW_ASSIGN_OR_RETURN(std::string id, ReceiveId(connection, give_up));
  if (std::optional<std::string> known = KnownId(socket)) return *std::move(known);
  const std::scoped_lock lock(mutex_);
  registrations_.push_back({socket, std::move(connection), id});
  return id;
}

absl::StatusOr<Block> SharedMemory::Allocate(int64_t size) {
  if (size > kMaxBytesInSlab) {
    TW_ASSIGN_OR_RETURN(const std::shared_ptr<Region> region, Take(size));
    return Block{region->bytes().first(size), region};
  }
  const std::scoped_lock lock(slab_mutex_);
  std::shared_ptr<Region> slab = slab_.lock();
  if (!slab || slab_used_ + size > kSlabBytes) {
    TW_ASSIGN_OR_RETURN(slab, Take(kSlabBytes));
    slab_ = slab;
    slab_used_ = 0;
  }
  const int64_t offset = std::exchange(slab_used_, RoundUp(slab_used_ + size, kCacheLineBytes));
  return Block{slab->bytes().subspan(offset, size), slab};
}

absl::StatusOr<std::shared_ptr<Region>> SharedMemory::Take(int64_t size) {
  TW_ASSIGN_OR_RETURN(std::shared_ptr<Region> region, pool_->Take(size));
  const std::scoped_lock lock(mutex_);
  std::erase_if(in_use_, [](const auto& entry) { return entry.second.expired(); });
  in_use_[region->bytes().data()] = region;
  return region;
}

std::shared_ptr<Region> SharedMemory::Stage(int64_t size) {
  if (CountInUse() >= kMaxStagedRegions) return nullptr;
  return Take(size).value_or(nullptr);
}

std::shared_ptr<Region> SharedMemory::Find(std::span<const std::byte> bytes) {
  std::unique_lock lock(mutex_);
  const auto after = in_use_.upper_bound(bytes.data());
  if (bytes.empty() || after == in_use_.begin()) return nullptr;
  std::shared_ptr<Region> region = std::prev(after)->second.lock();
  lock.unlock();
  const bool inside =
      region && std::less_equal<const std::byte*>()(&bytes.back(), &region->bytes().back());
  return inside ? region : nullptr;
}

size_t SharedMemory::CountInUse() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(in_use_, [](const auto& entry) { return !entry.second.expired(); });
}

}  // namespace tilewire::internal
