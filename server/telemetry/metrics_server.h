// The HTTP server that shows /metrics.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/server/net/accept_thread.h"
#include "tilewire/server/net/listener.h"

struct MHD_Daemon;

namespace tilewire::server {

// It takes its connections from a Listener, so addresses and a shortage of descriptors are handled
// as they are for gRPC. One thread answers all scrapers, and never waits for any of them.
class MetricsServer {
 public:
  using Scraper = std::function<std::string()>;

  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(
      std::unique_ptr<Listener> listener, std::chrono::milliseconds stall_timeout, Scraper scrape);

 private:
  explicit MetricsServer(Scraper scrape);

  Scraper scrape_;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
  std::optional<AcceptThread> accept_thread_;
};

}  // namespace tilewire::server
