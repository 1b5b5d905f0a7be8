// A real tilewire-server for the client's tests, as a child process on loopback.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tilewire/client/client.h"

namespace tilewire::test {

// A new folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// Polls until `condition` holds, and throws if that takes a minute.
void WaitUntil(const std::function<bool()>& condition);

// It offers shared memory.
class ServerProcess {
 public:
  // One with default flags that lasts as long as the tests.
  static ServerProcess& Shared();

  explicit ServerProcess(std::vector<std::string> flags = {});
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  const std::string& address() const { return address_; }
  Client Connect(ClientOptions options = {.retries = 0}) const;

  // Sends the signal and waits for the process to end.
  void Stop(int signal);
  // On the same address as before, with an empty store.
  void Start();
  // Sends a signal that does not end the process.
  void Signal(int signal) const;

 private:
  TemporaryFolder folder_;
  std::vector<std::string> flags_;
  std::string address_ = "127.0.0.1:0";
  pid_t pid_ = 0;
};

}  // namespace tilewire::test
