// The Open Inference Protocol's descriptions of the server and its models, for gRPC and HTTP alike.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "protocols/inference.pb.h"
#include "tilewire/server/models/catalog.h"

namespace tilewire::server {

// The protocol writes a version as text. None gives 0, which stands for the highest.
absl::StatusOr<int64_t> ParseVersion(const std::string& text);

inference::ServerMetadataResponse DescribeServer();
inference::RepositoryIndexResponse IndexModels(const Catalog& catalog, bool only_ready);

// A model that is not there is an error.
absl::StatusOr<inference::ModelReadyResponse> AskIfReady(const Catalog& catalog,
                                                         const inference::ModelRequest& request);

// For these two, so is a model that is not ready.
absl::StatusOr<inference::ModelMetadataResponse> DescribeTensors(
    const Catalog& catalog, const inference::ModelRequest& request);
absl::StatusOr<inference::ModelConfigResponse> DescribeConfig(
    const Catalog& catalog, const inference::ModelRequest& request);

}  // namespace tilewire::server
