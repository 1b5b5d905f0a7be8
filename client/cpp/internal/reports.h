// Turns what servers report into the client's own types.
#pragma once

#include "absl/status/statusor.h"
#include "tilewire/client/info.h"
#include "tilewire/v1/service.pb.h"

namespace tilewire::internal {

CallInfo FromProto(const v1::CallInfo& message);
ServerInfo FromProto(const v1::GetInfoResponse& message);
absl::StatusOr<CallPlan> FromProto(const v1::ExplainResponse& message);
absl::StatusOr<TensorInfo> FromProto(const v1::TensorInfo& message);
ProgramInfo FromProto(const v1::ProgramInfo& message);
absl::StatusOr<ModelInfo> FromProto(const v1::ModelInfo& message);

}  // namespace tilewire::internal
