// Declares the flags and their environment variables, and checks their values.
#include "tilewire/server/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <limits>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tilewire/engine/runtime/resources.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/execution/resources.h"

namespace tilewire::server {
namespace {

using std::chrono::milliseconds;

constexpr int kUsageError = 2;
constexpr int64_t kLargestSize = int64_t{1} << 60;
constexpr int kLargestCount = 1 << 20;

// A kind of number, with what each suffix multiplies it by.
struct Units {
  const char* placeholder;
  const char* example;
  std::map<std::string, double> factors;
};

const Units& Counts() {
  static const Units units = {"N", "a whole number", {{"", 1}}};
  return units;
}

const Units& Sizes() {
  static const Units units = [] {
    Units made = {"SIZE", "a size such as 512MiB or 8GiB", {{"", 1}, {"b", 1}}};
    int power = 0;
    for (const std::string prefix : {"k", "m", "g", "t"}) {
      made.factors[prefix] = made.factors[prefix + "b"] = std::pow(1000, ++power);
      made.factors[prefix + "i"] = made.factors[prefix + "ib"] = std::pow(1024, power);
    }
    return made;
  }();
  return units;
}

const Units& Durations() {
  static const Units units = {"TIME",
                              "a time such as 500ms, 30s or 5m",
                              {{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}}};
  return units;
}

absl::StatusOr<int64_t> ParseNumber(const std::string& text, const Units& units, int64_t least,
                                    int64_t most) {
  const size_t suffix = text.find_last_of("0123456789.") + 1;
  const auto factor =
      units.factors.find(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(suffix))));
  double number = 0;
  if (factor == units.factors.end() || !absl::SimpleAtod(text.substr(0, suffix), &number) ||
      (&units == &Counts() && number != std::floor(number))) {
    return Invalid("\"", text, "\" is not ", units.example);
  }
  number = std::round(number * factor->second);
  if (!(number >= static_cast<double>(least) && number <= static_cast<double>(most))) {
    const auto show = [&](int64_t value) {
      if (&units == &Sizes()) return FormatBytes(value);
      return absl::StrCat(value, &units == &Durations() ? "ms" : "");
    };
    return Invalid(text, " is not between ", show(least), " and ", show(most));
  }
  return static_cast<int64_t>(number);
}

absl::StatusOr<Isa> ParseSupportedIsa(const std::string& name) {
  const std::vector<Isa> supported = SupportedIsas();
  const std::optional<Isa> isa = ParseIsa(name);
  if (isa && std::ranges::count(supported, *isa) > 0) return *isa;
  return Invalid(
      "\"", name, "\" is not among this processor's instruction sets: ",
      absl::StrJoin(supported, ", ", [](std::string* out, Isa each) { *out += Name(each); }));
}

std::string DefaultModelCache() {
  const auto variable = [](const char* name) {
    return std::string(absl::NullSafeStringView(std::getenv(name)));
  };
  if (!variable("XDG_CACHE_HOME").empty())
    return variable("XDG_CACHE_HOME") + "/tilewire/converted";
  return variable("HOME").empty() ? "" : variable("HOME") + "/.cache/tilewire/converted";
}

class FlagParser {
 public:
  FlagParser() {
    app_.set_version_flag("--version", std::string("tilewire-server ") + Version());
    app_.footer(
        "Each flag is also an environment variable: --max-queue is TILEWIRE_MAX_QUEUE.\n"
        "A SIZE is such as 512MiB or 8GiB, and a TIME such as 500ms, 30s or 5m.\n"
        "SIGHUP reloads the tokens and the certificates, and looks for changed models.");
    app_.get_formatter()->column_width(34);
    options_.cpu = DetectCpu();
    options_.listen = {{"127.0.0.1", 50051}};
    options_.metrics_listen = {"127.0.0.1", 9464};
    options_.limits.SetMemory(AvailableMemory() / 4 * 3);
    AddAddresses();
    AddComputing();
    AddMemory();
    AddModels();
    AddLimits();
    AddTimeouts();
    AddAccess();
    AddLogging();
  }

  std::variant<Options, int> Parse(int argc, const char* const* argv) && {
    absl::Status status;
    try {
      app_.parse(argc, argv);
      status = Apply();
    } catch (const CLI::Success& done) {
      return app_.exit(done);
    } catch (const CLI::ParseError& error) {
      status = Invalid(error.what());
    }
    if (status.ok()) return std::move(options_);
    std::cerr << "tilewire-server: " << status.message() << "\nSee tilewire-server --help.\n";
    return kUsageError;
  }

 private:
  using Setter = std::function<absl::Status(const std::string& value)>;

  struct Flag {
    std::string name;
    CLI::Option* option;
    Setter set;
  };

  // In the order of their declarations, which lets --memory-limit set defaults for later ones.
  absl::Status Apply() {
    for (const auto& [name, option, set] : flags_) {
      const std::string variable =
          "TILEWIRE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name.substr(2), {{"-", "_"}}));
      const char* from_environment = std::getenv(variable.c_str());
      if (option->count() > 0) {
        const auto& values = option->results();
        TW_RETURN_IF_ERROR(
            Annotate(set(name == "--listen" ? absl::StrJoin(values, ",") : values.back()), name));
      } else if (from_environment != nullptr && *from_environment != '\0') {
        TW_RETURN_IF_ERROR(
            Annotate(set(from_environment), absl::StrCat(name, " (", variable, ")")));
      }
    }
    return CheckTogether();
  }

  absl::Status CheckTogether() const {
    const Limits& limits = options_.limits;
    if (limits.store_limit > limits.memory_limit) {
      return Invalid("--store-limit of ", FormatBytes(limits.store_limit),
                     " exceeds --memory-limit of ", FormatBytes(limits.memory_limit),
                     ", of which it is a part");
    }
    if (options_.tls_cert.empty() != options_.tls_key.empty()) {
      return Invalid("--tls-cert and --tls-key must be given together");
    }
    if (options_.tls_cert.empty() && !options_.tls_client_ca.empty()) {
      return Invalid("--tls-client-ca needs --tls-cert and --tls-key");
    }
    if (options_.metrics_listen && options_.metrics_listen->is_unix()) {
      return Invalid("--metrics-listen must be HOST:PORT or off");
    }
    return absl::OkStatus();
  }

  void Add(const std::string& name, const char* placeholder, const std::string& help, Setter set) {
    CLI::Option* option = app_.add_option(name, help)->type_name(placeholder)->group(group_);
    flags_.push_back({name, option->take_all(), std::move(set)});
  }

  template <typename T>
  void AddNumber(const char* name, T& field, const Units& units, int64_t least, int64_t most,
                 const std::string& help) {
    Add(name, units.placeholder, help,
        [=, &field, &units](const std::string& text) -> absl::Status {
          TW_ASSIGN_OR_RETURN(const int64_t number, ParseNumber(text, units, least, most));
          field = static_cast<T>(number);
          return absl::OkStatus();
        });
  }

  void AddCount(const char* name, int& field, int least, const char* help,
                int most = kLargestCount) {
    AddNumber(name, field, Counts(), least, most, absl::StrCat(help, " [", field, "]"));
  }

  void AddSize(const char* name, int64_t& field, int64_t least, const char* help) {
    AddNumber(name, field, Sizes(), least, kLargestSize, help);
  }

  void AddTime(const char* name, milliseconds& field, int64_t least, const char* help) {
    AddNumber(name, field, Durations(), least, std::numeric_limits<int>::max() / 2,
              absl::StrCat(help, " [", Seconds(field), "s]"));
  }

  void AddFile(const char* name, std::string& field, const char* help) {
    Add(name, "FILE", help, [&field](const std::string& path) {
      field = path;
      return absl::OkStatus();
    });
  }

  void AddAddress(const char* name, std::optional<Address>& field, const char* help) {
    Add(name, "ADDRESS", help, [&field](const std::string& text) -> absl::Status {
      field.reset();
      if (text.empty() || text == "off") return absl::OkStatus();
      TW_ASSIGN_OR_RETURN(field, Address::Parse(text));
      return absl::OkStatus();
    });
  }

  template <typename Enum>
  void AddChoice(const char* name, Enum& field, const std::vector<std::string>& choices,
                 const char* help) {
    const std::string listed = absl::StrJoin(choices, ", ");
    Add(name, "NAME",
        absl::StrCat(help, ": ", listed, " [", choices[static_cast<size_t>(field)], "]"),
        [=, &field](const std::string& text) {
          const auto chosen = std::ranges::find(choices, text);
          if (chosen == choices.end()) return Invalid("\"", text, "\" is not one of ", listed);
          field = static_cast<Enum>(chosen - choices.begin());
          return absl::OkStatus();
        });
  }

  void AddAddresses() {
    group_ = "Addresses";
    Add("--listen", "ADDRESS", "[HOST]:PORT or unix:PATH; repeat it for more [127.0.0.1:50051]",
        [this](const std::string& list) -> absl::Status {
          options_.listen.clear();
          for (const absl::string_view text : absl::StrSplit(list, ',')) {
            TW_ASSIGN_OR_RETURN(options_.listen.emplace_back(), Address::Parse(std::string(text)));
          }
          return absl::OkStatus();
        });
    AddAddress("--http-listen", options_.http_listen,
               "Open Inference over HTTP, and the status page [off]");
    AddAddress("--metrics-listen", options_.metrics_listen,
               "Where /metrics is served, or off [127.0.0.1:9464]");
    AddAddress("--health-listen", options_.health_listen,
               "A plaintext gRPC port with the health service alone [off]");
    Add("--shared-memory-socket", "PATH", "A Unix socket that takes callers' shared memory [off]",
        [this](const std::string& path) -> absl::Status {
          if (path.empty() || path == "off") return absl::OkStatus();
          // Callers are told the path, and have working directories of their own.
          TW_ASSIGN_OR_RETURN(options_.shared_memory_socket,
                              Address::Parse("unix:" + std::filesystem::absolute(path).string()));
          return absl::OkStatus();
        });
  }

  void AddComputing() {
    group_ = "Computing";
    constexpr int kMostThreads = 1024;
    AddCount("--threads", options_.cpu.threads, 1, "Workers; by default, what the CPU quota allows",
             kMostThreads);
    Add("--isa", "NAME", absl::StrCat("The instruction set [", Name(options_.cpu.isa), "]"),
        [this](const std::string& name) -> absl::Status {
          TW_ASSIGN_OR_RETURN(options_.cpu.isa, ParseSupportedIsa(name));
          return absl::OkStatus();
        });
    constexpr int kLargestBatch = 4096;
    AddCount("--max-batch", options_.limits.max_batch, 1,
             "Waiting calls that may run as one; 1 turns batching off", kLargestBatch);
  }

  void AddMemory() {
    group_ = "Memory";
    Limits& limits = options_.limits;
    Add("--memory-limit", "SIZE", "All memory for calls and caches [75% of the cgroup's or of RAM]",
        [&limits](const std::string& text) -> absl::Status {
          TW_ASSIGN_OR_RETURN(const int64_t bytes, ParseNumber(text, Sizes(), kMiB, kLargestSize));
          limits.SetMemory(bytes);
          return absl::OkStatus();
        });
    AddSize("--store-limit", limits.store_limit, 0,
            "Its part for resident tensors, programs and packed forms [half]");
    AddSize("--plan-cache-limit", limits.plan_cache_limit, 0, "Its part for plans [1/64]");
    AddSize("--shared-memory-limit", limits.shared_memory_limit, 0,
            "The sum of callers' registered regions [as --memory-limit]");
  }

  void AddModels() {
    group_ = "Models";
    ModelOptions& models = options_.models;
    Add("--model-dir", "DIR", "Serves each NAME.onnx, NAME.tw and NAME/VERSION/model.onnx in it",
        [&models](const std::string& path) {
          models.folder = path;
          if (std::error_code missing; std::filesystem::is_directory(path, missing))
            return absl::OkStatus();
          return Invalid(path, " is not a folder");
        });
    AddTime("--model-scan-interval", models.scan_interval, 0,
            "How often it is looked at; 0 leaves that to SIGHUP");
    models.cache = DefaultModelCache();
    Add("--model-cache", "DIR", "Keeps converted models, or off [~/.cache/tilewire/converted]",
        [&models](const std::string& path) {
          models.cache = path == "off" ? "" : path;
          return absl::OkStatus();
        });
    AddSize("--model-cache-limit", models.cache_limit, 0, "What that folder may hold [8GiB]");
    AddTime("--convert-timeout", models.convert_timeout, 1, "For converting one model");
    models.convert_memory_limit = std::max(AvailableMemory() / 2, kGiB);
    AddSize("--convert-memory-limit", models.convert_memory_limit, kMiB,
            "For the same, beside --memory-limit [half of the cgroup's or of RAM]");
  }

  void AddLimits() {
    group_ = "Limits";
    Limits& limits = options_.limits;
    AddCount("--max-queue", limits.max_queue, 0, "Calls that wait for memory or workers");
    AddCount("--max-calls", limits.max_calls, 1, "Calls that are open at once");
    AddCount("--max-connections", limits.max_connections, 1,
             "Connections to each protocol, and also regions");
    AddCount("--max-streams", limits.max_streams, 1, "Calls on one connection at once");
    AddSize("--max-message-size", limits.max_message_size, kKiB,
            "One received message or HTTP body [8MiB to 1GiB, by --memory-limit]");
    AddSize("--max-header-size", limits.max_header_size, kKiB,
            "The same without its tensors' data [8MiB]");
    AddCount("--max-rank", limits.max_rank, 1, "Axes of a tensor", kMaxRank);
    AddCount("--max-view-steps", limits.max_view_steps, 0, "View steps on one operand", 1024);
    AddCount("--max-graph-nodes", limits.max_graph_nodes, 1, "Nodes of a program");
    AddNumber("--max-operations", limits.max_operations, Counts(), 1, kLargestSize,
              "Arithmetic in one call [1e14]");
  }

  void AddTimeouts() {
    group_ = "Timeouts";
    Timeouts& timeouts = options_.timeouts;
    AddTime("--stall-timeout", timeouts.stall, 1, "For a peer that stops sending or reading");
    AddTime("--idle-timeout", timeouts.idle, 0, "For a connection without calls; 0 is none");
    AddTime("--max-connection-age", timeouts.max_connection_age, 0,
            "Makes callers reconnect, and so find new replicas; 0 is none");
    AddTime("--shutdown-delay", timeouts.shutdown_delay, 0,
            "How long new calls are still served after SIGTERM");
    AddTime("--shutdown-grace", timeouts.shutdown_grace, 0,
            "How long accepted calls then have to finish");
    AddChoice("--exit-with-stdin", options_.exits_with_stdin, {"off", "on"},
              "Stops when standard input ends, as it does when the parent dies");
  }

  void AddAccess() {
    group_ = "Access";
    AddFile("--tls-cert", options_.tls_cert, "The server's certificate chain, in PEM");
    AddFile("--tls-key", options_.tls_key, "Its private key");
    AddFile("--tls-client-ca", options_.tls_client_ca,
            "Requires client certificates signed by one of these authorities");
    AddFile("--token-file", options_.token_file,
            "Bearer tokens: TOKEN or TENANT TOKEN on each line");
  }

  void AddLogging() {
    group_ = "Logging";
    AddChoice("--log-format", options_.log_format, {"text", "json"}, "The form of each line");
    AddChoice("--log-level", options_.log_level, {"debug", "info", "warning", "error"},
              "The least that is logged");
    AddTime("--slow-call", options_.slow_call, 0, "Calls that take longer are logged; 0 is none");
  }

  CLI::App app_{"Runs matrix products, convolutions and models for remote callers.",
                "tilewire-server"};
  Options options_;
  std::string group_;
  std::vector<Flag> flags_;
};

}  // namespace

std::variant<Options, int> ParseFlags(int argc, const char* const* argv) {
  return FlagParser().Parse(argc, argv);
}

}  // namespace tilewire::server
