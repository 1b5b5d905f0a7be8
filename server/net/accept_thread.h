// A thread that accepts the connections of some listeners until it is destroyed.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "tilewire/server/net/listener.h"
#include "tilewire/server/net/poll_thread.h"

namespace tilewire::server {

class AcceptThread {
 public:
  using Adopter = std::function<void(int listening_socket, FileDescriptor connection)>;

  AcceptThread(std::vector<std::unique_ptr<Listener>> listeners, Adopter adopt)
      : listeners_(std::move(listeners)), adopt_(std::move(adopt)) {}

 private:
  std::vector<pollfd> Watch() const {
    std::vector<pollfd> watched;
    for (const auto& listener : listeners_) {
      for (const FileDescriptor& socket : listener->sockets()) {
        watched.push_back({.fd = socket.get(), .events = POLLIN});
      }
    }
    return watched;
  }

  void Handle(const std::vector<pollfd>& polled) {
    auto outcome = polled.begin();
    for (const auto& listener : listeners_) {
      for (const FileDescriptor& socket : listener->sockets()) {
        if ((outcome++)->revents == 0) continue;
        FileDescriptor connection = listener->Accept(socket);
        if (connection.valid()) adopt_(socket.get(), std::move(connection));
      }
    }
  }

  const std::vector<std::unique_ptr<Listener>> listeners_;
  const Adopter adopt_;
  PollThread thread_{std::chrono::seconds(1), [this] { return Watch(); },
                     [this](const std::vector<pollfd>& polled) { Handle(polled); }};
};

}  // namespace tilewire::server
