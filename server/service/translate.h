// Turns a request's op, or its program, into the engine's graph.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/program/graph.h"
#include "tilewire/server/base/limits.h"
#include "tilewire/v1/program.pb.h"

namespace tilewire::server {

// Where an input of a graph comes from.
struct Source {
  // What errors call it, such as "matmul: a".
  std::string label;
  const v1::Tensor* tensor = nullptr;
  // Part of a program, and so the same in each of its runs.
  bool constant = false;
};

// Points into the message that it was made from.
struct Translation {
  std::shared_ptr<const Graph> graph;
  // One for each input of the graph. Those that a program declares come first, without a tensor.
  std::vector<Source> sources;
};

// A call of one op is a graph of one node, whose outputs are the op's results. `request` is one of
// the requests of ops.proto.
absl::StatusOr<Translation> TranslateOp(const google::protobuf::Message& request);

absl::StatusOr<Translation> TranslateProgram(const v1::Program& program, const Limits& limits);

// Refuses a tensor beyond --max-rank or --max-view-steps.
absl::Status CheckTensorLimits(const v1::Tensor& tensor, const Limits& limits);

}  // namespace tilewire::server
