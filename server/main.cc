// tilewire-server: prepares the process, serves and reloads until it is told to stop, and drains.
#include <grpc/grpc.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <iostream>
#include <thread>
#include <variant>

#include "absl/synchronization/mutex.h"
#include "tilewire/server/options.h"
#include "tilewire/server/server.h"

namespace tilewire::server {
namespace {

// How long the exit waits for the last lines of the log, if standard error is slow to take them.
constexpr std::chrono::milliseconds kShortestLogWait(100);
constexpr std::chrono::milliseconds kLongestLogWait(1000);

sigset_t SignalSet(std::initializer_list<int> members) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int member : members) sigaddset(&signals, member);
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

// A parent that holds the other end of a pipe closes it however it ends, also when it is killed.
void StopAtEndOfInput() {
  std::thread([] {
    std::array<char, 256> ignored = {};
    while (TEMP_FAILURE_RETRY(read(STDIN_FILENO, ignored.data(), ignored.size())) > 0) {
    }
    kill(getpid(), SIGTERM);
  }).detach();
}

// Reloads at each SIGHUP, and returns the first other signal.
int AwaitStop(const sigset_t& signals, Server& server) {
  int signal = 0;
  while (sigwait(&signals, &signal) == 0 && signal == SIGHUP) server.Reload();
  return signal;
}

// A second signal to stop cuts the wait short.
void AwaitDelay(std::chrono::milliseconds delay) {
  const sigset_t signals = SignalSet({SIGTERM, SIGINT});
  const timespec timeout = {.tv_sec = delay.count() / 1000,
                            .tv_nsec = delay.count() % 1000 * 1'000'000};
  sigtimedwait(&signals, nullptr, &timeout);
}

int Serve(const Options& options) {
  // This comes before any thread is made, so that only sigwait ever sees these signals.
  const sigset_t signals = SignalSet({SIGTERM, SIGINT, SIGHUP});
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  RaiseOpenFileLimit();
  TuneMalloc(options);
  // Debian's Abseil checks the order of gRPC's locks, under one lock for the whole process.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  StartLogging(options.log_level, options.log_format);
  // This is never undone, since gRPC's own clean-up can wait ten seconds for an idle poller.
  grpc_init();
  if (options.exits_with_stdin) StopAtEndOfInput();
  absl::StatusOr<std::unique_ptr<Server>> server = Server::Start(options);
  if (!server.ok()) {
    // A signal must be able to end the process, should standard error block.
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    if (!StopLogging(kLongestLogWait)) std::_Exit(EXIT_FAILURE);
    std::cerr << "tilewire-server: " << server.status().message() << "\n";
    return EXIT_FAILURE;
  }

  const int signal = AwaitStop(signals, **server);
  (*server)->WithdrawReadiness();
  Log(LogLevel::kInfo, "draining", {{"signal", signal == SIGTERM ? "SIGTERM" : "SIGINT"}});
  // Load balancers need a moment to notice. A person at a terminal should not have to wait.
  if (signal == SIGTERM) AwaitDelay(options.timeouts.shutdown_delay);
  const Clock::time_point deadline = Clock::now() + options.timeouts.shutdown_grace;
  (*server)->Drain(deadline);
  server->reset();
  Log(LogLevel::kInfo, "stopped");
  const auto patience =
      std::clamp<Clock::duration>((deadline - Clock::now()) / 2, kShortestLogWait, kLongestLogWait);
  if (!StopLogging(patience)) std::_Exit(EXIT_SUCCESS);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tilewire::server

int main(int argc, char** argv) {
  namespace server = tilewire::server;
  const std::variant<server::Options, int> parsed = server::ParseFlags(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  return server::Serve(std::get<server::Options>(parsed));
}
