// Starts the converter without a shell, and takes its output and its errors in files in memory.
#include "tilewire/wire/converter.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::wire {
namespace {

constexpr char kConverter[] = "tilewire-convert";
constexpr off_t kMaxErrorBytes = off_t{64} << 10;

absl::Status CannotRun(const std::string& program, int error) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot run ", program, ": ", std::generic_category().message(error)));
}

std::vector<std::filesystem::path> FoldersToSearch() {
  std::vector<std::filesystem::path> folders;
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  // From a wheel, the program lies in ENVIRONMENT/lib/pythonX.Y/site-packages/tilewire_programs.
  for (const char* relative : {".", "../venv/bin", "../../../../bin"}) {
    if (!error) folders.push_back((self.parent_path() / relative).lexically_normal());
  }
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): nothing here sets it.
  for (const absl::string_view folder :
       absl::StrSplit(absl::NullSafeStringView(path), ':', absl::SkipEmpty())) {
    folders.emplace_back(std::string(folder));
  }
  return folders;
}

// The child cannot read this process's standard input, and takes signals even if the calling thread
// blocks them. In a group of its own, it can be ended together with whatever it starts.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> words, const Descriptor& output,
                            const Descriptor& errors, bool in_own_group) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | (in_own_group ? POSIX_SPAWN_SETPGROUP : 0));

  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return CannotRun(words[0], error);
  return child;
}

// The child is still starting Python, so these hold long before it reads the model.
void Confine(pid_t child, const ConverterLimits& limits) {
  const auto set = [child](auto resource, int64_t value) {
    const rlimit limit = {static_cast<rlim_t>(value), static_cast<rlim_t>(value)};
    if (value > 0) prlimit(child, resource, &limit, nullptr);
  };
  set(RLIMIT_DATA, limits.memory_bytes);
  set(RLIMIT_FSIZE, limits.memory_bytes);  // Its output lies in memory too.
  // This ends it even if this process has been killed. One thread cannot reach it in time.
  set(RLIMIT_CPU, 2 * std::chrono::ceil<std::chrono::seconds>(limits.time).count());
  // If the system runs out of memory, it is the child that goes. It keeps its share of the CPU, or
  // a busy server could never take up a new model.
  std::ofstream(absl::StrCat("/proc/", child, "/oom_score_adj")) << 1000;
}

// Returns the status that waitpid gives.
absl::StatusOr<int> AwaitEnd(pid_t child, const ConverterLimits& limits) {
  constexpr std::chrono::milliseconds kCheckInterval(5);
  const auto start = std::chrono::steady_clock::now();
  int status = 0;
  for (;; std::this_thread::sleep_for(kCheckInterval)) {
    const pid_t ended = waitpid(child, &status, WNOHANG);
    if (ended < 0) return CannotRun(kConverter, errno);
    if (ended == child) return status;
    absl::Status verdict = limits.check ? limits.check() : absl::OkStatus();
    if (limits.time.count() > 0 && std::chrono::steady_clock::now() - start > limits.time) {
      verdict = absl::DeadlineExceededError(absl::StrCat(kConverter, " ran out of time"));
    }
    if (verdict.ok()) continue;
    kill(-child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return verdict;
  }
}

// Each library has its own words for it.
bool RanOutOfMemory(absl::string_view cause) {
  const std::string lower = absl::AsciiStrToLower(cause);
  return std::ranges::any_of(
      std::array{"memoryerror", "bad_alloc", "allocate", "alloc failed", "memory allocation",
                 "failed to map", "file too large"},
      [&](const char* words) { return lower.find(words) != std::string::npos; });
}

std::string LastLine(const Descriptor& file) {
  const off_t start = std::max<off_t>(lseek(file.get(), 0, SEEK_END) - kMaxErrorBytes, 0);
  std::string text(kMaxErrorBytes, '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), start), 0));
  absl::StripTrailingAsciiWhitespace(&text);
  return text.substr(text.rfind('\n') + 1);
}

}  // namespace

absl::StatusOr<std::filesystem::path> FindConverter() {
  for (const std::filesystem::path& folder : FoldersToSearch()) {
    std::filesystem::path file = folder / kConverter;
    std::error_code error;
    if (std::filesystem::is_regular_file(file, error) && access(file.c_str(), X_OK) == 0)
      return file;
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "an ONNX model needs ", kConverter,
      ", which is not on PATH; it comes with the Python package tilewire and its extra onnx"));
}

absl::StatusOr<Descriptor> RunConverter(const std::filesystem::path& converter,
                                        const std::string& model,
                                        std::span<const std::string> options,
                                        const ConverterLimits& limits) {
  Descriptor program(memfd_create("program", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  if (!program.valid() || !errors.valid()) return CannotRun(converter, errno);

  std::vector<std::string> words = {converter, "-o", "-"};
  words.insert(words.end(), options.begin(), options.end());
  words.insert(words.end(), {"--", model});
  const bool is_limited = limits.memory_bytes > 0 || limits.time.count() > 0;
  TW_ASSIGN_OR_RETURN(const pid_t child, Spawn(std::move(words), program, errors, is_limited));
  if (is_limited) Confine(child, limits);
  TW_ASSIGN_OR_RETURN(const int status, AwaitEnd(child, limits));
  if (status == 0) return program;

  const std::string line = LastLine(errors);
  absl::string_view cause = line;
  const bool is_reported = absl::ConsumePrefix(&cause, absl::StrCat(kConverter, ": "));
  if (limits.memory_bytes > 0 && RanOutOfMemory(cause)) return absl::ResourceExhaustedError(cause);
  if (is_reported) return Invalid(cause);
  const std::string end = WIFSIGNALED(status)
                              ? absl::StrCat(" was ended by signal ", WTERMSIG(status))
                              : absl::StrCat(" exited with status ", WEXITSTATUS(status));
  return absl::InternalError(
      absl::StrCat(model, ": ", converter.string(), end, line.empty() ? "" : ": ", line));
}

}  // namespace tilewire::wire
