// tilewire-server: prepares the process, serves until a signal comes, and drains.
#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <variant>

#include "absl/synchronization/mutex.h"
#include "tilewire/server/options.h"
#include "tilewire/server/server.h"

namespace tilewire::server {
namespace {

// Must come before any thread is made, so that only sigwait ever sees these signals.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return signals;
}

void RaiseOpenFileLimit() {
  rlimit files = {};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// gRPC reads into memory from malloc. By default malloc gives that back after each large message
// and faults it in again for the next, and keeps free memory in up to eight heaps for each core.
void TuneMalloc(const Options& options) {
  const int heaps = std::max(options.cpu.threads, 2);
  const int64_t kept = std::min(options.limits.TransportBytes() / 2 / heaps, 64 * kMiB);
  mallopt(M_ARENA_MAX, heaps);
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(kept));
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(std::clamp(kept / 4, 128 * kKiB, 16 * kMiB)));
}

// A second signal cuts the wait short.
void AwaitDelay(const sigset_t& signals, std::chrono::milliseconds delay) {
  const timespec timeout = {.tv_sec = delay.count() / 1000,
                            .tv_nsec = delay.count() % 1000 * 1'000'000};
  sigtimedwait(&signals, nullptr, &timeout);
}

int Serve(const Options& options, const sigset_t& signals) {
  RaiseOpenFileLimit();
  TuneMalloc(options);
  // Debian's Abseil checks the order of gRPC's locks, under one lock for the whole process.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const Logging logging(options.log_level, options.log_format);
  absl::StatusOr<std::unique_ptr<Server>> server = Server::Start(options);
  if (!server.ok()) {
    std::cerr << "tilewire-server: " << server.status().message() << "\n";
    return EXIT_FAILURE;
  }

  int signal = 0;
  sigwait(&signals, &signal);
  (*server)->WithdrawReadiness();
  Log(LogLevel::kInfo, "draining", {{"signal", signal == SIGTERM ? "SIGTERM" : "SIGINT"}});
  // Load balancers need a moment to notice. A person at a terminal should not have to wait.
  if (signal == SIGTERM) AwaitDelay(signals, options.timeouts.shutdown_delay);
  (*server)->Drain();
  server->reset();
  Log(LogLevel::kInfo, "stopped");
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tilewire::server

int main(int argc, char** argv) {
  namespace server = tilewire::server;
  const sigset_t signals = server::BlockStopSignals();
  const std::variant<server::Options, int> parsed = server::ParseFlags(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  return server::Serve(std::get<server::Options>(parsed), signals);
}
