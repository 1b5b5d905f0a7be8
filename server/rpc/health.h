// gRPC's health protocol. gRPC's own service would bring threads that take turns at reading the
// sockets, and each request that one of those read would have to wake another thread.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string_view>

#include "tilewire/server/access/open_calls.h"
#include "tilewire/server/rpc/rpc.h"

namespace tilewire::server {

class Health {
 public:
  Health(OpenCalls& open_calls, int64_t max_watches)
      : open_calls_(open_calls), max_watches_(max_watches) {}

  static bool Answers(std::string_view path);
  absl::Status Serve(Rpc& rpc);

  // Sets every service but "liveness". At first they are NOT_SERVING.
  void SetReady(bool is_ready);
  // Ends the watches, which would never end by themselves.
  void Close();

 private:
  absl::Status Watch(Rpc& rpc, std::string_view service);

  OpenCalls& open_calls_;
  int64_t max_watches_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_ready_ = false;
  bool is_closed_ = false;
};

}  // namespace tilewire::server
