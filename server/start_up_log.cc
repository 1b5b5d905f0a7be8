#include "tilewire/server/start_up_log.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace tilewire::server {
namespace {

std::vector<LogField> AddressFields(const Options& options) {
  const auto join = [](std::string* out, const Address& address) { *out += address.ToString(); };
  const auto show = [](const std::optional<Address>& address) {
    return address ? address->ToString() : "";
  };
  return {{"listen", absl::StrJoin(options.listen, ",", join)},
          {"http_listen", show(options.http_listen)},
          {"metrics_listen", show(options.metrics_listen)},
          {"health_listen", show(options.health_listen)},
          {"shared_memory_socket",
           options.shared_memory_socket ? options.shared_memory_socket->path : ""}};
}

// People are spared what is off. A program that reads JSON finds every field.
void LogBriefly(const Options& options, const char* message, std::vector<LogField> fields) {
  std::erase_if(fields, [&](const LogField& field) {
    const auto* text = std::get_if<std::string>(&field.value);
    return options.log_format == LogFormat::kText && text != nullptr &&
           (text->empty() || *text == "off");
  });
  Log(LogLevel::kInfo, message, fields);
}

// An address that stands for every interface is no place to connect to.
std::string FromThisHost(Address address) {
  if (!address.is_unix() &&
      (address.host.empty() || address.host == "0.0.0.0" || address.host == "::")) {
    address.host = "localhost";
  }
  return address.ToString();
}

void LogWhatToTry(const Options& options) {
  const std::string address = FromThisHost(options.listen.front());
  std::vector<LogField> fields = {
      {"command",
       absl::StrCat("tilewire ", address == "127.0.0.1:50051" ? "" : "--server " + address + " ",
                    options.tls_cert.empty() ? "" : "--tls ",
                    options.models.folder.empty() ? "load --shape 256,256,256" : "models")}};
  if (options.http_listen && !options.http_listen->is_unix()) {
    fields.push_back({"page", absl::StrCat(options.tls_cert.empty() ? "http://" : "https://",
                                           FromThisHost(*options.http_listen), "/")});
  }
  Log(LogLevel::kInfo, "try", fields);
}

}  // namespace

void LogLoading(const Options& options) {
  std::vector<LogField> fields = AddressFields(options);
  fields.insert(fields.begin(), {"model_dir", options.models.folder});
  LogBriefly(options, "loading models", std::move(fields));
}

void LogServing(const Options& options, const Resources& resources, bool needs_tokens) {
  std::vector<LogField> fields = AddressFields(options);
  fields.insert(fields.begin(), {{"version", Version()},
                                 {"isa", Name(options.cpu.isa)},
                                 {"threads", int64_t{options.cpu.threads}}});
  fields.push_back({"tls", options.tls_cert.empty()        ? "off"
                           : options.tls_client_ca.empty() ? "on"
                                                           : "mutual"});
  fields.push_back({"tokens", needs_tokens ? "on" : "off"});
  if (!options.models.folder.empty()) {
    fields.push_back({"models", std::ranges::count(resources.models.List(), ModelState::kReady,
                                                   &CatalogEntry::state)});
  }
  if (options.log_format == LogFormat::kJson) {
    for (const auto& [flag, value] : options.limits.ByFlag()) {
      fields.push_back({absl::StrReplaceAll(flag, {{"-", "_"}}), value});
    }
  }
  LogBriefly(options, "serving", std::move(fields));
  if (options.log_format == LogFormat::kText) LogWhatToTry(options);
}

}  // namespace tilewire::server
