// The commands that manage the store and ask about the server.
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tilewire/cli/commands.h"
#include "tilewire/cli/operands.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::cli {

absl::Status Put(const Invocation& invocation) {
  const auto& [arguments, client, call] = invocation;
  TW_ASSIGN_OR_RETURN(const TensorView x, OpenOperand(client, arguments.first));
  TW_ASSIGN_OR_RETURN(const Resident resident, client.Put(x, call));
  std::cout << resident.handle() << "\n";
  return absl::OkStatus();
}

absl::Status List(const Invocation& invocation) {
  TW_ASSIGN_OR_RETURN(const std::vector<TensorInfo> tensors,
                      invocation.client.ListTensors(invocation.call));
  TW_ASSIGN_OR_RETURN(const std::vector<ProgramInfo> programs,
                      ProgramsIfListed(invocation.client, invocation.call));
  if (!invocation.arguments.json) {
    for (const TensorInfo& tensor : tensors) {
      absl::PrintF("%s  %-8s  %s  %d bytes, %d packed\n", tensor.handle, Name(tensor.dtype),
                   ToString(tensor.shape), tensor.bytes, tensor.packed_bytes);
    }
    for (const ProgramInfo& program : programs) {
      absl::PrintF("%s  program   %d nodes  %d bytes, %d packed, last used %.0f s ago\n",
                   program.handle, program.nodes, program.bytes, program.packed_bytes,
                   program.idle_seconds);
    }
    return absl::OkStatus();
  }
  nlohmann::json list = nlohmann::json::array();
  for (const TensorInfo& tensor : tensors) {
    list.push_back({{"handle", tensor.handle},
                    {"kind", "tensor"},
                    {"dtype", Name(tensor.dtype)},
                    {"shape", tensor.shape},
                    {"bytes", tensor.bytes},
                    {"packed_bytes", tensor.packed_bytes}});
  }
  for (const ProgramInfo& program : programs) {
    list.push_back({{"handle", program.handle},
                    {"kind", "program"},
                    {"dtype", nullptr},
                    {"shape", nullptr},
                    {"nodes", program.nodes},
                    {"bytes", program.bytes},
                    {"packed_bytes", program.packed_bytes},
                    {"idle_seconds", program.idle_seconds}});
  }
  std::cout << list << "\n";
  return absl::OkStatus();
}

absl::Status Delete(const Invocation& invocation) {
  std::vector<std::string> absent;
  for (const std::string& handle : invocation.arguments.handles) {
    const absl::StatusOr<std::string> whole = WholeHandle(invocation.client, handle);
    if (!whole.ok() && !absl::IsNotFound(whole.status())) return whole.status();
    TW_ASSIGN_OR_RETURN(const bool deleted,
                        whole.ok() ? invocation.client.Delete(*whole, invocation.call) : false);
    if (!deleted) absent.push_back(handle);
  }
  if (absent.empty()) return absl::OkStatus();
  return absl::NotFoundError("no replica holds " + absl::StrJoin(absent, ", "));
}

absl::Status Info(const Invocation& invocation) {
  TW_ASSIGN_OR_RETURN(const ServerInfo info, invocation.client.GetInfo(invocation.call));
  if (invocation.arguments.json) {
    std::cout << nlohmann::json{{"version", info.version},
                                {"isa", info.isa},
                                {"supported_isas", info.supported_isas},
                                {"threads", info.threads},
                                {"store_bytes", info.store_bytes},
                                {"shared_memory_socket", info.shared_memory_socket},
                                {"limits", info.limits}}
              << "\n";
    return absl::OkStatus();
  }
  const auto print = [](absl::string_view name, const absl::AlphaNum& value) {
    absl::PrintF("%-24s %s\n", name, value.Piece());
  };
  print("version", info.version);
  print("isa", absl::StrCat(info.isa, " (of ", absl::StrJoin(info.supported_isas, ", "), ")"));
  print("threads", info.threads);
  print("store bytes", info.store_bytes);
  print("shared memory", info.shared_memory_socket.empty() ? "off" : info.shared_memory_socket);
  for (const auto& [flag, value] : info.limits) print("--" + flag, value);
  return absl::OkStatus();
}

absl::Status Health(const Invocation& invocation) {
  TW_RETURN_IF_ERROR(invocation.client.CheckHealth(invocation.arguments.service, invocation.call));
  std::cout << "SERVING\n";
  return absl::OkStatus();
}

}  // namespace tilewire::cli
