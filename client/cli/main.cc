// The `tilewire` command: connects, runs one command and turns its outcome into an exit status.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <map>

#include "tilewire/cli/arguments.h"
#include "tilewire/cli/commands.h"
#include "tilewire/cli/op_options.h"
#include "tilewire/cli/progress_bar.h"
#include "tilewire/cli/tensor_files.h"
#include "tilewire/cli/values.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::cli {
namespace {

constexpr std::chrono::milliseconds kLongTransfer(500);
constexpr std::chrono::seconds kHealthTimeout(3);

absl::StatusOr<Client> Connect(const Arguments& arguments) {
  TW_ASSIGN_OR_RETURN(ClientOptions options, ToClientOptions(arguments.connection));
  const bool is_probe = arguments.command == "health";
  const bool is_load = arguments.command == "load";
  // These two exist to see failures.
  if (is_probe || is_load) options.retries = arguments.connection.retries.value_or(0);
  if (is_probe && !options.timeout) options.timeout = kHealthTimeout;
  // Every other command ends before a snapshot could help. Without one, put reaches every replica.
  options.snapshots = is_load;
  return Client::Connect(arguments.connection.server, std::move(options));
}

absl::Status Dispatch(const Invocation& invocation) {
  const std::map<std::string, absl::Status (*)(const Invocation&)> commands = {
      {"run", RunProgram}, {"put", Put},           {"get", Get},
      {"list", List},      {"delete", Delete},     {"info", Info},
      {"health", Health},  {"load", GenerateLoad}, {"models", Models}};
  const auto found = commands.find(invocation.arguments.command);
  return found == commands.end() ? RunOp(invocation) : found->second(invocation);
}

absl::Status Run(const Arguments& arguments) {
  const std::string& when = arguments.progress;
  if (when != "auto" && when != "always" && when != "never") {
    return BadValue("--progress", when, "auto, always or never");
  }
  TW_RETURN_IF_ERROR(CheckOutputName(arguments.output));
  ProgressBar bar(when == "always" ? std::chrono::milliseconds(0) : kLongTransfer);
  CallOptions call;
  if (when == "always" || (when == "auto" && isatty(STDERR_FILENO) != 0)) {
    call.progress = [&bar](const Progress& progress) { bar.Update(progress); };
  }
  if (!arguments.connection.request_id.empty()) {
    call.metadata.emplace_back(wire::kRequestIdKey, arguments.connection.request_id);
  }
  TW_ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  absl::Status status = Dispatch({arguments, client, call});
  bar.Finish();
  if (std::fflush(stdout) != 0) status.Update(Invalid("cannot write to standard output"));
  return status;
}

int Report(const absl::Status& status) {
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << "tilewire: " << status.message();
  if (const std::string id = RequestIdOf(status); !id.empty()) {
    std::cerr << " (" << absl::StatusCodeToString(status.code()) << ", request " << id << ")";
  } else if (!absl::IsInvalidArgument(status)) {
    std::cerr << " (" << absl::StatusCodeToString(status.code()) << ")";
  }
  std::cerr << "\n";
  return EXIT_FAILURE;
}

}  // namespace
}  // namespace tilewire::cli

int main(int argc, char** argv) try {
  const auto parsed = tilewire::cli::ParseCommandLine(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  return tilewire::cli::Report(tilewire::cli::Run(std::get<tilewire::cli::Arguments>(parsed)));
} catch (const std::exception& error) {  // Out of memory or threads.
  std::cerr << "tilewire: " << error.what() << "\n";
  return EXIT_FAILURE;
}
