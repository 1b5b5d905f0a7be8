// Checked conversions between tensor.proto's messages and the engine's vocabulary.
//
// An error names the field inside the message ("steps[1]: ..."); the caller adds the message's own
// name with Annotate.
#pragma once

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/tensor.h"
#include "tilewire/v1/tensor.pb.h"

namespace tilewire::wire {

inline Dims ToDims(const google::protobuf::RepeatedField<int64_t>& field) {
  return {field.begin(), field.end()};
}

// Replaces a repeated field of numbers or strings.
template <typename Values, typename Repeated>
void Assign(const Values& values, Repeated* field) {
  field->Assign(values.begin(), values.end());
}

// Refuses DTYPE_UNSPECIFIED and unknown numbers.
absl::StatusOr<DType> FromProto(v1::Dtype dtype);
v1::Dtype ToProto(DType dtype);

Scalar FromProto(const v1::Scalar& scalar);
v1::Scalar ToProto(const Scalar& scalar);

Padding FromProto(const v1::Padding& padding);
v1::Padding ToProto(const Padding& padding);

// The numbers are checked where the tiling meets a shape.
Tiling FromProto(const v1::Tiling& tiling);
v1::Tiling ToProto(const Tiling& tiling);

absl::StatusOr<ViewStep> FromProto(const v1::ViewStep& step);
v1::ViewStep ToProto(const ViewStep& step);

absl::StatusOr<View> FromProto(const v1::Layout& layout);

// Returns the tensor's dtype and layout, before its view steps. The result has passed CheckSpec.
// The caller compares StorageBytes with the storage that it has.
absl::StatusOr<TensorSpec> StoredSpec(const v1::Tensor& tensor);

// How many of the tensor's view steps come before the first that has formulas.
int FixedSteps(const v1::Tensor& tensor);

// Returns `stored` seen through the tensor's view steps. The result has passed CheckSpec. A
// program's constant takes only its fixed view steps here, since the others are part of the graph.
absl::StatusOr<TensorSpec> ApplySteps(TensorSpec stored, const v1::Tensor& tensor,
                                      bool is_constant = false);

// Ignores `shared`, which says where the result goes and not how it is laid out.
absl::StatusOr<ResultLayout> FromProto(const v1::ResultOptions& options);

// ToResultOptions and ToLayout take a layout that LayOut accepts for `shape`.
v1::ResultOptions ToResultOptions(DimSpan shape, const ResultLayout& layout);
v1::Layout ToLayout(DimSpan shape, const ResultLayout& layout = RowMajorLayout{});

}  // namespace tilewire::wire
