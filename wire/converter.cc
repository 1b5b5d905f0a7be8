// Starts the converter without a shell, and takes its output and its errors in files in memory.
#include "tilewire/wire/converter.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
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
  if (!error) folders = {self.parent_path(), self.parent_path().parent_path() / "venv" / "bin"};
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): nothing here sets it.
  for (const absl::string_view folder :
       absl::StrSplit(absl::NullSafeStringView(path), ':', absl::SkipEmpty())) {
    folders.emplace_back(std::string(folder));
  }
  return folders;
}

// Returns the status that waitpid gives. The child cannot read this process's standard input, and
// takes signals even if the calling thread blocks them.
absl::StatusOr<int> RunToEnd(std::vector<std::string> words, const Descriptor& output,
                             const Descriptor& errors) {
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
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return CannotRun(words[0], error);
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) return CannotRun(words[0], errno);
  return status;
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
  return absl::FailedPreconditionError(
      absl::StrCat("an ONNX model needs ", kConverter,
                   ", which is not on PATH; install it with pip install 'tilewire[onnx]'"));
}

absl::StatusOr<Descriptor> ConvertOnnx(const std::filesystem::path& converter,
                                       const std::string& model,
                                       std::span<const std::string> options) {
  Descriptor program(memfd_create("program", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  if (!program.valid() || !errors.valid()) return CannotRun(converter, errno);

  std::vector<std::string> words = {converter, "-o", "-"};
  words.insert(words.end(), options.begin(), options.end());
  words.insert(words.end(), {"--", model});
  TW_ASSIGN_OR_RETURN(const int status, RunToEnd(std::move(words), program, errors));
  if (status == 0) return program;

  const std::string line = LastLine(errors);
  absl::string_view cause = line;
  if (absl::ConsumePrefix(&cause, absl::StrCat(kConverter, ": "))) return Invalid(cause);
  const std::string end = WIFSIGNALED(status)
                              ? absl::StrCat(" was ended by signal ", WTERMSIG(status))
                              : absl::StrCat(" exited with status ", WEXITSTATUS(status));
  return absl::InternalError(
      absl::StrCat(model, ": ", converter.string(), end, line.empty() ? "" : ": ", line));
}

}  // namespace tilewire::wire
