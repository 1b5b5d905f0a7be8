// Everything that the flags say.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/server/base/limits.h"
#include "tilewire/server/loading/model_options.h"
#include "tilewire/server/net/listener.h"
#include "tilewire/server/telemetry/log.h"

namespace tilewire::server {

struct Timeouts {
  std::chrono::milliseconds stall = std::chrono::seconds(30);
  std::chrono::milliseconds idle = std::chrono::minutes(10);  // 0 for none.
  std::chrono::milliseconds max_connection_age = {};          // 0 for none.
  std::chrono::milliseconds shutdown_delay = std::chrono::seconds(2);
  std::chrono::milliseconds shutdown_grace = std::chrono::seconds(25);
};

struct Options {
  std::vector<Address> listen;
  std::optional<Address> http_listen;
  std::optional<Address> metrics_listen;
  std::optional<Address> health_listen;
  std::optional<Address> shared_memory_socket;
  Cpu cpu;
  Limits limits;
  Timeouts timeouts;
  ModelOptions models;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
  std::chrono::milliseconds slow_call = std::chrono::seconds(1);  // 0 logs none.
  bool exits_with_stdin = false;
};

// The options or, once help, the version or an error has been printed, the exit status.
std::variant<Options, int> ParseFlags(int argc, const char* const* argv);

}  // namespace tilewire::server
