// Reads any op from its message, by the fields that the op's definition lists.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "tilewire/engine/ops/op.h"
#include "tilewire/v1/program.pb.h"
#include "tilewire/wire/options.h"

namespace tilewire::server {

struct OpReader {
  // Is given the operands in the order in which the op takes them, and returns each one's position.
  wire::OperandReader operand;
  // For an op that does not choose.
  Math math = Math::kStrict;
};

// `message` is that of the op called `name`, such as a MatMulRequest for "matmul".
absl::StatusOr<Op> ReadOp(std::string_view name, const google::protobuf::Message& message,
                          const OpReader& reader);

// Whichever op the node holds.
absl::StatusOr<Op> ReadOp(const v1::Node& node, const OpReader& reader);

}  // namespace tilewire::server
