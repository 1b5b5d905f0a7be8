// The commands. Each prints its answer on standard output and returns any failure.
#pragma once

#include "absl/status/status.h"
#include "tilewire/cli/arguments.h"
#include "tilewire/client/client.h"

namespace tilewire::cli {

struct Invocation {
  const Arguments& arguments;
  const Client& client;
  CallOptions call;  // Its `progress` is set if long work is to be shown.
};

// compute_commands.cc. RunOp takes any command that is one op. It also explains.
absl::Status RunOp(const Invocation& invocation);
absl::Status Get(const Invocation& invocation);

// run_command.cc. It also explains.
absl::Status RunProgram(const Invocation& invocation);

// server_commands.cc.
absl::Status Put(const Invocation& invocation);
absl::Status List(const Invocation& invocation);
absl::Status Delete(const Invocation& invocation);
absl::Status Info(const Invocation& invocation);
absl::Status Health(const Invocation& invocation);

// models_command.cc.
absl::Status Models(const Invocation& invocation);

// load_command.cc.
absl::Status GenerateLoad(const Invocation& invocation);

}  // namespace tilewire::cli
