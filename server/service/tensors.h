// Reads a request's Tensor messages as the inputs of a task.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tilewire/server/execution/inputs.h"
#include "tilewire/server/service/exchange.h"
#include "tilewire/server/service/translate.h"

namespace tilewire::server {

enum class Purpose : uint8_t {
  kCompute,
  kExplain,  // Tensors need no storage.
  kLoad,     // The same as kCompute, but no resident tensor is read.
  kStore,    // Each tensor is kept as it is after its steps.
};

// Checks tensors and finds their storage, but allocates nothing for their elements. It collects the
// handles that the store lacks, so that one error can name them all.
class InputReader {
 public:
  InputReader(Call& call, const Exchange& exchange, Purpose purpose)
      : call_(call), exchange_(exchange), purpose_(purpose) {}

  // An input whose handle is missing has no meaningful spec.
  absl::StatusOr<std::vector<Input>> Read(std::span<const Source> sources);

  // Returns null for a handle that is missing.
  std::shared_ptr<Resident> Find(const std::string& handle);

  absl::Status CheckNoneMissing();

 private:
  absl::Status ReadOne(const Source& source, Input& input);
  absl::Status FindStorage(const v1::Tensor& tensor, Input& input) const;

  Call& call_;
  const Exchange& exchange_;
  Purpose purpose_;
  std::vector<std::string> missing_;
};

// Writes the elements of the incoming inputs, each of which was read from the source beside it.
absl::Status FillInputs(std::span<Input> inputs, std::span<const Source> sources,
                        Exchange& exchange);

// What a tensor that names the resident's handle is before its steps.
absl::StatusOr<TensorSpec> ResidentSpec(const v1::Tensor& tensor, const Resident& resident);
absl::StatusOr<TensorSpec> SpecBesideHandle(const v1::Tensor& tensor, DType dtype, DimSpan shape);

// Checks that the tensor's `data`, or else its `values`, are as many as `spec` needs.
absl::Status CheckInlineStorage(const v1::Tensor& tensor, const TensorSpec& spec);

// Writes the tensor's `values` as elements of `dtype`.
absl::Status ConvertValues(const v1::Tensor& tensor, DType dtype, std::byte* out);

absl::StatusOr<SharedBytes> FindShared(const v1::SharedRange& range, Call& call);

absl::Status CheckHandle(const std::string& handle);

}  // namespace tilewire::server
