// Runs an Open Inference request as a task, whichever transport it came by.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "protocols/inference.pb.h"
#include "tilewire/server/models/model.h"
#include "tilewire/wire/payload.h"

namespace tilewire::server {

// The elements of one input, which stay in the request until the call is admitted.
struct InputElements {
  // Raw elements are counted in bytes, and others one by one.
  bool is_raw = false;
  int64_t count = 0;
  // The inputs are written in the request's order, each to exactly the bytes that it needs.
  std::function<absl::Status(DType dtype, std::span<std::byte> out)> write;
};

// Writes one element, or refuses a number that the type cannot hold.
absl::Status WriteElement(const Scalar& value, DType dtype, int64_t index, std::byte* elements);

struct InferredTensor {
  std::string name;
  TensorSpec spec;
  // They are row-major, and hold their memory in the budget while they live.
  wire::Payload::Piece elements;
};

struct Inference {
  // The outputs that the request names, in its order, or else all.
  std::vector<InferredTensor> outputs;
  Reservation memory;
};

// Says how much memory the front end needs to encode these outputs, which have no elements yet.
using EncodingCost = absl::FunctionRef<absl::StatusOr<int64_t>(std::span<const InferredTensor>)>;

// `elements` has an entry for each of the request's inputs, whose own `contents` are not read.
absl::StatusOr<Inference> Infer(const ModelPtr& model, const inference::ModelInferRequest& request,
                                std::span<const InputElements> elements, EncodingCost encoding_cost,
                                Call& call);

// Whether Infer acts on a parameter of this name, if only by refusing it.
bool IsKnownParameter(std::string_view name);

}  // namespace tilewire::server
