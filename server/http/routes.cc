#include "tilewire/server/http/routes.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/http/status_page.h"
#include "tilewire/server/inference/json_reply.h"
#include "tilewire/server/inference/metadata.h"

namespace tilewire::server {
namespace {

constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

// A request whose caller has been admitted, with the model that its path names.
struct Routed {
  const Backend& backend;
  HttpRequest& request;
  const inference::ModelRequest& model;
  Call& call;
};

HttpReply JsonBody(std::string text, int status = 200) {
  return {status, wire::Payload(std::move(text))};
}

absl::StatusOr<HttpReply> PostInfer(const Routed& routed) {
  const auto& [backend, request, name, call] = routed;
  TW_ASSIGN_OR_RETURN(const int64_t version, ParseVersion(name.version()));
  TW_ASSIGN_OR_RETURN(const ModelPtr model, UseModel(name.name(), version, call));
  std::optional<int64_t> json_bytes;
  if (const std::string text(request.Header(kJsonLengthHeader)); !text.empty()) {
    if (!absl::SimpleAtoi(text, &json_bytes.emplace()) || json_bytes <= 0) {
      return Invalid(kJsonLengthHeader, " is ", Quoted(text), ", not the length of the JSON");
    }
  }
  TW_ASSIGN_OR_RETURN(const JsonRequest decoded, ReadInferRequest(request, json_bytes, call));
  TW_ASSIGN_OR_RETURN(JsonReply reply, AnswerInferRequest(model, decoded, call));
  if (!reply.json_bytes) return HttpReply{.body = std::move(reply.body)};
  request.AddTrailer(kJsonLengthHeader, std::to_string(*reply.json_bytes));
  return HttpReply{.body = std::move(reply.body), .content_type = "application/octet-stream"};
}

absl::StatusOr<HttpReply> GetModelReady(const Routed& routed) {
  TW_ASSIGN_OR_RETURN(const auto answer, AskIfReady(routed.call.resources.models, routed.model));
  return JsonBody(absl::StrCat(R"({"name":)", JsonString(routed.model.name()), R"(,"ready":)",
                               answer.ready() ? "true}" : "false}"),
                  answer.ready() ? 200 : 503);
}

absl::StatusOr<HttpReply> GetModelMetadata(const Routed& routed) {
  TW_ASSIGN_OR_RETURN(const auto answer,
                      DescribeTensors(routed.call.resources.models, routed.model));
  return JsonBody(ToJson(answer));
}

absl::StatusOr<HttpReply> GetModelConfig(const Routed& routed) {
  TW_ASSIGN_OR_RETURN(const auto answer,
                      DescribeConfig(routed.call.resources.models, routed.model));
  return JsonBody(ToJson(answer.config()));
}

absl::StatusOr<HttpReply> GetServerMetadata(const Routed& /*routed*/) {
  return JsonBody(ToJson(DescribeServer()));
}

absl::StatusOr<HttpReply> GetModelNames(const Routed& routed) {
  std::vector<std::string> names;
  for (const CatalogEntry& entry : routed.call.resources.models.List())
    names.push_back(JsonString(entry.id().name));
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return JsonBody(absl::StrCat(R"({"models":[)", absl::StrJoin(names, ","), "]}"));
}

absl::StatusOr<HttpReply> PostIndex(const Routed& routed) {
  TW_ASSIGN_OR_RETURN(const bool only_ready, ReadIndexRequest(routed.request, routed.call));
  return JsonBody(ToJson(IndexModels(routed.call.resources.models, only_ready),
                         inference::RepositoryIndexResponse::kModelsFieldNumber));
}

absl::StatusOr<HttpReply> RefuseLoading(const Routed& /*routed*/) {
  return Error(Reason::kUnsupported,
               "models are loaded and unloaded only by changing the files in --model-dir");
}

absl::StatusOr<HttpReply> GetStatus(const Routed& routed) {
  return JsonBody(StatusJson(routed.call.resources, routed.backend.grpc_addresses));
}

struct Route {
  std::string_view verb;
  // MODEL stands for a model's name, with or without "/versions/N" after it.
  absl::string_view pattern;
  Method method;
  absl::StatusOr<HttpReply> (*serve)(const Routed&);
};

constexpr std::array<Route, 10> kRoutes = {{
    {"POST", "/v2/models/MODEL/infer", Method::kInfer, PostInfer},
    {"GET", "/v2/models/MODEL/ready", Method::kMetadata, GetModelReady},
    {"GET", "/v2/models/MODEL/config", Method::kMetadata, GetModelConfig},
    {"GET", "/v2/models/MODEL", Method::kMetadata, GetModelMetadata},
    {"GET", "/v2/models", Method::kMetadata, GetModelNames},
    {"GET", "/v2", Method::kMetadata, GetServerMetadata},
    {"POST", "/v2/repository/index", Method::kMetadata, PostIndex},
    {"POST", "/v2/repository/models/MODEL/load", Method::kMetadata, RefuseLoading},
    {"POST", "/v2/repository/models/MODEL/unload", Method::kMetadata, RefuseLoading},
    {"GET", "/status", Method::kStatus, GetStatus},
}};

// A percent sign without two digits stands for itself, as it does in browsers.
std::string PercentDecoded(absl::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const absl::string_view digits = text.substr(i + 1, 2);
    if (text[i] == '%' && digits.size() == 2 && std::ranges::all_of(digits, absl::ascii_isxdigit)) {
      decoded += static_cast<char>(std::stoi(std::string(digits), nullptr, 16));
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

// Returns the model that the path names, which is empty if the pattern has none.
std::optional<inference::ModelRequest> Match(absl::string_view pattern,
                                             absl::Span<const absl::string_view> path) {
  inference::ModelRequest model;
  for (const absl::string_view expected : absl::StrSplit(pattern, '/', absl::SkipEmpty())) {
    if (path.empty() || (expected != "MODEL" && expected != path.front())) return std::nullopt;
    if (expected == "MODEL") model.set_name(PercentDecoded(path.front()));
    path.remove_prefix(1);
    if (expected == "MODEL" && path.size() >= 2 && path.front() == "versions") {
      model.set_version(PercentDecoded(path[1]));
      path.remove_prefix(2);
    }
  }
  if (!path.empty()) return std::nullopt;
  return model;
}

HttpReply ServeRoute(const Backend& backend, HttpRequest& request, const Route& route,
                     const inference::ModelRequest& model) {
  HttpReply reply;
  const absl::Status status = CallHandler(backend, request, route.method).Handle([&](Call& call) {
    absl::StatusOr<HttpReply> answer = route.serve({backend, request, model, call});
    call.record.received_bytes = request.received_bytes();
    TW_ASSIGN_OR_RETURN(reply, std::move(answer));
    call.record.sent_bytes = reply.body.size();
    return absl::OkStatus();
  });
  return status.ok() ? reply : ErrorReply(status);
}

// These need no token: the probes say as little as gRPC's, and the page asks for its data itself.
std::optional<HttpReply> AnswerAnybody(const Backend& backend, HttpRequest& request) {
  if (request.method() != "GET") return std::nullopt;
  if (request.path() == "/") return StatusPage(request);
  if (request.path() == "/v2/health/live") return JsonBody(R"({"live":true})");
  if (request.path() != "/v2/health/ready") return std::nullopt;
  return backend.is_ready ? JsonBody(R"({"ready":true})") : JsonBody(R"({"ready":false})", 503);
}

}  // namespace

HttpReply HandleHttp(const Backend& backend, HttpRequest& request) {
  if (std::optional<HttpReply> reply = AnswerAnybody(backend, request)) return *std::move(reply);
  const std::string path(request.path());
  const std::vector<absl::string_view> segments = absl::StrSplit(path, '/', absl::SkipEmpty());
  for (const Route& route : kRoutes) {
    const std::optional<inference::ModelRequest> model = Match(route.pattern, segments);
    if (!model) continue;
    if (request.method() == route.verb) return ServeRoute(backend, request, route, *model);
    request.AddTrailer("Allow", std::string(route.verb));
    return ErrorReply(405, "this path takes only " + std::string(route.verb));
  }
  return ErrorReply(404, "this server has no path " + Quoted(path) + "; see /v2/models");
}

}  // namespace tilewire::server
