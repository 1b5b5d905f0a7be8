// Reads the options of each op in ops.proto.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tilewire/engine/program/graph.h"
#include "tilewire/v1/program.pb.h"

namespace tilewire::server {

struct OpReader {
  // Is given the operands in the order in which the op takes them, and returns each one's position.
  absl::FunctionRef<absl::StatusOr<int>(const v1::Tensor& tensor, const std::string& field)>
      operand;
  // For an op that does not choose.
  Math math = Math::kStrict;
};

absl::StatusOr<Op> ReadOp(const v1::MatMulRequest& op, const OpReader& reader);
absl::StatusOr<Op> ReadOp(const v1::ConvRequest& op, const OpReader& reader);
absl::StatusOr<Op> ReadOp(const v1::PackRequest& op, const OpReader& reader);
absl::StatusOr<Op> ReadOp(const v1::UnpackRequest& op, const OpReader& reader);
absl::StatusOr<Op> ReadOp(const v1::MaterializeRequest& op, const OpReader& reader);
absl::StatusOr<Op> ReadOp(const v1::QuantizeRequest& op, const OpReader& reader);
absl::StatusOr<Op> ReadOp(const v1::DequantizeRequest& op, const OpReader& reader);
absl::StatusOr<Op> ReadOp(const v1::RequantizeRequest& op, const OpReader& reader);

// Whichever op the node holds.
absl::StatusOr<Op> ReadOp(const v1::Node& node, const OpReader& reader);

}  // namespace tilewire::server
