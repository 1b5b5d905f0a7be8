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

}  // namespace tilewire::internal
