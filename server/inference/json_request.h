// Decodes the Open Inference Protocol's requests in JSON, with any binary tensors that follow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "tilewire/server/inference/infer.h"
#include "tilewire/server/inference/request_body.h"

namespace tilewire::server {

struct JsonRequest {
  // Whether the output at this position of the reply is to be bytes after the JSON.
  bool IsBinary(size_t output) const {
    return binary_outputs.empty() ? all_outputs_are_binary : binary_outputs[output];
  }

  inference::ModelInferRequest header;
  // Those that are binary are read from the body straight into their buffers.
  std::vector<InputElements> elements;
  std::vector<bool> binary_outputs;
  bool all_outputs_are_binary = false;
  std::shared_ptr<const void> document;  // The other elements lie here.
};

// Reads the first `json_bytes` of the body, or all of it, and parses them. The body must outlive
// the result.
absl::StatusOr<JsonRequest> ReadInferRequest(RequestBody& body, std::optional<int64_t> json_bytes,
                                             Call& call);

// Whether a request for the index asks only for models that are ready. It may be empty.
absl::StatusOr<bool> ReadIndexRequest(RequestBody& body, Call& call);

}  // namespace tilewire::server
