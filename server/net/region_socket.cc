// Receives memfds, and drops a region when its connection closes.
#include "tilewire/server/net/region_socket.h"

#include <sys/socket.h>

#include <array>
#include <cstring>
#include <utility>

#include "tilewire/engine/tensor/status.h"

namespace tilewire::server {
namespace {

absl::StatusOr<FileDescriptor> ReceiveFile(int socket) {
  char byte = 0;
  iovec data = {&byte, 1};
  // The kernel closes the files that do not fit, but alignment leaves room for more than one.
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
  if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) < 0) return Invalid(LastSystemError());

  std::vector<FileDescriptor> files;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
      files.emplace_back(fd);
    }
  }
  if (files.empty() && (message.msg_flags & MSG_CTRUNC) != 0) {
    return Invalid("the server's file descriptors ran out");
  }
  if (files.size() != 1) return Invalid("send one byte with exactly one memfd");
  return std::move(files.front());
}

void Answer(int socket, const std::string& line) {
  send(socket, line.data(), line.size(), MSG_NOSIGNAL);
}

}  // namespace

RegionSocket::RegionSocket(std::unique_ptr<Listener> listener, SharedRegions& regions,
                           int max_connections, Clock::duration stall_timeout)
    : listener_(std::move(listener)),
      regions_(regions),
      max_connections_(max_connections),
      stall_timeout_(stall_timeout) {
  thread_.emplace(
      std::chrono::milliseconds(500), [this] { return Watch(); },
      [this](const std::vector<pollfd>& polled) { Handle(polled); });
}

RegionSocket::~RegionSocket() {
  thread_.reset();
  for (const Peer& peer : peers_) regions_.Drop(peer.region);
}

// The peers in order, and then the listener. A hang-up is reported without being asked for.
std::vector<pollfd> RegionSocket::Watch() const {
  std::vector<pollfd> watched;
  for (const Peer& peer : peers_) {
    watched.push_back({.fd = peer.socket.get()});
    if (peer.region.empty()) watched.back().events = POLLIN;
  }
  watched.push_back({.fd = listener_->sockets().front().get(), .events = POLLIN});
  return watched;
}

void RegionSocket::Handle(const std::vector<pollfd>& polled) {
  auto outcome = polled.begin();
  for (auto peer = peers_.begin(); peer != peers_.end(); ++outcome) {
    peer = Serve(*peer, outcome->revents != 0) ? std::next(peer) : peers_.erase(peer);
  }
  if (outcome->revents != 0) AcceptPeer();
}

bool RegionSocket::Serve(Peer& peer, bool has_event) {
  if (!peer.region.empty()) {
    if (has_event) regions_.Drop(peer.region);
    return !has_event;
  }
  if (has_event) return Register(peer);
  if (Clock::now() - peer.connected < stall_timeout_) return true;
  Answer(peer.socket.get(), "error nothing came within --stall-timeout\n");
  return false;
}

bool RegionSocket::Register(Peer& peer) {
  const absl::StatusOr<FileDescriptor> file = ReceiveFile(peer.socket.get());
  const absl::StatusOr<std::string> id = file.ok() ? regions_.Register(file->get()) : file.status();
  if (id.ok()) peer.region = *id;
  Answer(peer.socket.get(), id.ok() ? absl::StrCat("ok ", *id, "\n")
                                    : absl::StrCat("error ", id.status().message(), "\n"));
  return id.ok();
}

void RegionSocket::AcceptPeer() {
  FileDescriptor socket = listener_->Accept(listener_->sockets().front());
  if (!socket.valid()) return;
  if (std::ssize(peers_) < max_connections_) {
    peers_.push_back({std::move(socket), Clock::now()});
  } else {
    Answer(socket.get(),
           absl::StrCat("error too many regions: --max-connections is ", max_connections_, "\n"));
  }
}

}  // namespace tilewire::server
