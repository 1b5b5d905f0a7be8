// Checked conversions of what configures an op: math, window, quantization and output stages.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/tensor/quantization.h"
#include "tilewire/engine/tensor/window.h"
#include "tilewire/v1/ops.pb.h"

namespace tilewire::wire {

using StageMessages = google::protobuf::RepeatedPtrField<v1::Stage>;

// MATH_UNSPECIFIED gives `fallback`.
absl::StatusOr<Math> FromProto(v1::Math math, Math fallback = Math::kStrict);
v1::Math ToProto(Math math);

// ResolveWindow checks the numbers later.
absl::StatusOr<Window> FromProto(const v1::Window& window);
v1::Window ToProto(const Window& window);

// Takes a tensor that an option holds, and returns its position among the op's operands.
using OperandReader =
    absl::FunctionRef<absl::StatusOr<int>(const v1::Tensor& tensor, const std::string& name)>;
// Describes the operand at a position in `tensor`.
using OperandWriter = absl::FunctionRef<absl::Status(int operand, v1::Tensor* tensor)>;

// The numbers are checked by the op's planner.
absl::StatusOr<Quantization> FromProto(const v1::Quantization& quantization, OperandReader read);
// Writes the lists, and not the operands that may stand for them.
v1::Quantization ToProto(const Quantization& quantization);

// Errors start with "stages[i]". Whether the stages suit the op is for its planner to say.
absl::StatusOr<std::vector<Stage>> FromProto(absl::Span<const v1::Stage* const> stages,
                                             OperandReader read);
absl::Status ToProto(absl::Span<const Stage> stages, OperandWriter write, StageMessages* out);

}  // namespace tilewire::wire
