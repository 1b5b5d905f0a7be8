// Starts servers, and reads their addresses from their logs.
#include "tilewire/tests/client/server_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "tilewire/tests/support/tensors.h"

namespace tilewire::test {
namespace {

// The child dies with the thread that started it, so a crashed test leaves nothing behind.
pid_t Spawn(std::vector<std::string> words, const std::string& log_path) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  std::array<char*, 1> environment = {};
  const int log =
      open(log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log, STDERR_FILENO);
    execve(arguments[0], arguments.data(), environment.data());
    _exit(1);
  }
  close(log);
  if (pid < 0) throw std::runtime_error("cannot fork");
  return pid;
}

// Empty until the server is serving.
std::string AddressIn(const std::string& log_path) {
  const std::string key = "listen=";
  std::ifstream log(log_path);
  bool is_serving = false;
  for (std::string word; log >> word;) {
    is_serving = is_serving || word == "serving";
    if (is_serving && word.starts_with(key) && log.good()) return word.substr(key.size());
  }
  return "";
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "tilewire-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void WaitUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("waited in vain");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

ServerProcess& ServerProcess::Shared() {
  static ServerProcess server;
  return server;
}

ServerProcess::ServerProcess(std::vector<std::string> flags) : flags_(std::move(flags)) { Start(); }

ServerProcess::~ServerProcess() { Stop(SIGKILL); }

Client ServerProcess::Connect(ClientOptions options) const {
  return Must(Client::Connect(address_, std::move(options)));
}

void ServerProcess::Stop(int signal) {
  if (pid_ == 0) return;
  Signal(signal);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

void ServerProcess::Start() {
  std::vector<std::string> words = {
      TILEWIRE_SERVER_PATH,   "--listen=" + address_,
      "--metrics-listen=off", "--shutdown-delay=0",
      "--log-format=text",    "--shared-memory-socket=" + folder_ / "regions"};
  words.insert(words.end(), flags_.begin(), flags_.end());
  const std::string log = folder_ / "log";
  pid_ = Spawn(std::move(words), log);
  WaitUntil([&] {
    if (waitpid(pid_, nullptr, WNOHANG) == pid_) {
      pid_ = 0;
      std::string line;
      std::getline(std::ifstream(log), line);
      throw std::runtime_error("the server did not start: " + line);
    }
    return !AddressIn(log).empty();
  });
  address_ = AddressIn(log);
}

void ServerProcess::Signal(int signal) const {
  if (pid_ != 0) kill(pid_, signal);
}

}  // namespace tilewire::test
