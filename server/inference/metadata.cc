#include "tilewire/server/inference/metadata.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/inference/datatypes.h"
#include "tilewire/server/models/model.h"

namespace tilewire::server {
namespace {

constexpr char kPlatform[] = "tilewire";

// Clients take a configuration's batch size for a limit. The server has none but its memory.
constexpr int kStatedBatchSize = 4096;

absl::StatusOr<CatalogEntry> FindEntry(const Catalog& catalog,
                                       const inference::ModelRequest& request) {
  TW_ASSIGN_OR_RETURN(const int64_t version, ParseVersion(request.version()));
  return catalog.Find(request.name(), version);
}

absl::StatusOr<ModelPtr> FindReady(const Catalog& catalog, const inference::ModelRequest& request) {
  TW_ASSIGN_OR_RETURN(const CatalogEntry entry, FindEntry(catalog, request));
  TW_RETURN_IF_ERROR(entry.CheckReady());
  return entry.model;
}

bool TakesBatches(const Model& model) {
  const auto starts_open = [](const NamedDeclaration& tensor) {
    return !tensor.shape.empty() && tensor.shape.front() == -1;
  };
  // Triton allows no input that is only its batch axis, and its tools count on that.
  const auto has_more_axes = [](const NamedDeclaration& tensor) { return tensor.shape.size() > 1; };
  return std::ranges::all_of(model.inputs, starts_open) &&
         std::ranges::all_of(model.inputs, has_more_axes) &&
         std::ranges::all_of(model.outputs, starts_open);
}

}  // namespace

absl::StatusOr<int64_t> ParseVersion(const std::string& text) {
  int64_t version = 0;
  if (text.empty() || (absl::SimpleAtoi(text, &version) && version > 0)) return version;
  return Error(Reason::kMissingModel, "no model has the version ", Quoted(text),
               "; versions are whole numbers from 1");
}

inference::ServerMetadataResponse DescribeServer() {
  inference::ServerMetadataResponse response;
  response.set_name(kPlatform);
  response.set_version(Version());
  response.add_extensions("binary_tensor_data");
  response.add_extensions("model_configuration");
  return response;
}

inference::RepositoryIndexResponse IndexModels(const Catalog& catalog, bool only_ready) {
  constexpr std::array kStates = {"LOADING", "READY", "UNAVAILABLE"};
  inference::RepositoryIndexResponse response;
  for (const CatalogEntry& entry : catalog.List()) {
    if (only_ready && entry.state() != ModelState::kReady) continue;
    auto& index = *response.add_models();
    index.set_name(entry.id().name);
    index.set_version(std::to_string(entry.id().version));
    index.set_state(kStates.at(static_cast<size_t>(entry.state())));
    index.set_reason(entry.error);
  }
  return response;
}

absl::StatusOr<inference::ModelReadyResponse> AskIfReady(const Catalog& catalog,
                                                         const inference::ModelRequest& request) {
  TW_ASSIGN_OR_RETURN(const CatalogEntry entry, FindEntry(catalog, request));
  inference::ModelReadyResponse response;
  response.set_ready(entry.state() == ModelState::kReady);
  return response;
}

absl::StatusOr<inference::ModelMetadataResponse> DescribeTensors(
    const Catalog& catalog, const inference::ModelRequest& request) {
  TW_ASSIGN_OR_RETURN(const ModelPtr model, FindReady(catalog, request));
  inference::ModelMetadataResponse response;
  response.set_name(request.name());
  response.set_platform(kPlatform);
  for (const CatalogEntry& entry : catalog.List()) {
    if (entry.id().name != request.name() || entry.model == nullptr) continue;
    if (request.version().empty() || entry.model == model) {
      response.add_versions(std::to_string(entry.id().version));
    }
  }
  const auto describe = [](const NamedDeclaration& tensor, auto& message) {
    message.set_name(tensor.name);
    message.set_datatype(DatatypeOf(tensor.dtype));
    message.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  };
  for (const NamedDeclaration& input : model->inputs) describe(input, *response.add_inputs());
  for (const NamedDeclaration& output : model->outputs) describe(output, *response.add_outputs());
  return response;
}

absl::StatusOr<inference::ModelConfigResponse> DescribeConfig(
    const Catalog& catalog, const inference::ModelRequest& request) {
  TW_ASSIGN_OR_RETURN(const ModelPtr model, FindReady(catalog, request));
  inference::ModelConfigResponse response;
  auto& config = *response.mutable_config();
  config.set_name(request.name());
  config.set_platform(kPlatform);
  config.set_backend(kPlatform);
  const int batch_axes = TakesBatches(*model) ? 1 : 0;
  config.set_max_batch_size(batch_axes * kStatedBatchSize);
  const auto describe = [&](const NamedDeclaration& tensor, auto& message) {
    inference::DataType type = inference::TYPE_INVALID;
    if (DataType_Parse(absl::StrCat("TYPE_", DatatypeOf(tensor.dtype)), &type))
      message.set_data_type(type);
    message.set_name(tensor.name);
    message.mutable_dims()->Add(tensor.shape.begin() + batch_axes, tensor.shape.end());
  };
  for (const NamedDeclaration& input : model->inputs) describe(input, *config.add_input());
  for (const NamedDeclaration& output : model->outputs) describe(output, *config.add_output());
  return response;
}

}  // namespace tilewire::server
