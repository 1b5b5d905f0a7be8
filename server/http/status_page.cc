#include "tilewire/server/http/status_page.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>

#include "absl/strings/str_join.h"
#include "tilewire/server/inference/datatypes.h"
#include "tilewire/server/models/model.h"

namespace tilewire::server {
namespace {

using nlohmann::json;

constexpr std::string_view kPage =
#include "status_page.html.inc"
    ;

json TensorsToJson(std::span<const NamedDeclaration> tensors) {
  json list = json::array();
  for (const NamedDeclaration& tensor : tensors) {
    list.push_back({{"name", tensor.name},
                    {"dtype", Name(tensor.dtype)},
                    {"datatype", DatatypeOf(tensor.dtype)},
                    {"shape", tensor.shape},
                    {"axis_names", tensor.axis_names}});
  }
  return list;
}

json ProfileToJson(const Profile& profile) {
  json steps = json::array();
  for (size_t i = 0; i < profile.steps.size(); ++i) {
    const StepDescription& step = profile.steps[i];
    steps.push_back({{"nodes", absl::StrJoin(step.nodes, ", ")},
                     {"op", step.op},
                     {"algorithm", step.algorithm},
                     {"seconds", profile.seconds[i]}});
  }
  return {{"input_shapes", profile.input_shapes},
          {"age_seconds", Seconds(Clock::now() - profile.time)},
          {"steps", steps}};
}

json EntryToJson(const CatalogEntry& entry) {
  const ModelActivity::Summary calls = entry.activity->Summarize();
  json model = {{"name", entry.id().name},
                {"version", entry.id().version},
                {"state", Name(entry.state())},
                {"error", entry.error},
                {"calls", calls.calls},
                {"errors", calls.errors},
                {"calls_per_second", calls.calls_per_second},
                {"median_seconds", calls.median_seconds},
                {"p99_seconds", calls.p99_seconds},
                {"batch_size", calls.batch_size}};
  if (entry.model == nullptr) return model;
  model["bytes"] = entry.model->bytes();
  model["math"] = entry.model->math == Math::kFast ? "fast" : "strict";
  model["inputs"] = TensorsToJson(entry.model->inputs);
  model["outputs"] = TensorsToJson(entry.model->outputs);
  model["profile"] = ProfileToJson(entry.model->profile.Read());
  return model;
}

// An address that stands for every interface loses its host, and the page puts its own there.
std::string AddressForCallers(std::span<const Address> listen) {
  if (listen.empty()) return ":50051";
  const auto tcp = std::ranges::find(listen, false, &Address::is_unix);
  if (tcp == listen.end()) return listen.front().ToString();
  const bool is_any = tcp->host.empty() || tcp->host == "0.0.0.0" || tcp->host == "::";
  return is_any ? ":" + std::to_string(tcp->port) : tcp->ToString();
}

}  // namespace

HttpReply StatusPage(HttpRequest& request) {
  request.AddTrailer(
      "Content-Security-Policy",
      "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
      "connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'");
  return {.body = {std::as_bytes(std::span(kPage)), nullptr},
          .content_type = "text/html; charset=utf-8"};
}

std::string StatusJson(Resources& resources, std::span<const Address> listen) {
  json models = json::array();
  for (const CatalogEntry& entry : resources.models.List()) models.push_back(EntryToJson(entry));
  const json status = {{"version", Version()},
                       {"listen", AddressForCallers(listen)},
                       {"isa", Name(resources.cpu.isa)},
                       {"threads", resources.cpu.threads},
                       {"memory_bytes", resources.budget.usage().reserved()},
                       {"memory_limit_bytes", resources.limits.memory_limit},
                       {"models", models}};
  return status.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace tilewire::server
