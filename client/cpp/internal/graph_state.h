// A graph while it is being built.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tilewire/client/graph.h"
#include "tilewire/client/internal/describe.h"
#include "tilewire/client/internal/request.h"

namespace tilewire::internal {

class GraphState : public std::enable_shared_from_this<GraphState> {
 public:
  static TensorView Failed(absl::Status error) {
    return TensorView(std::in_place, std::move(error));
  }

  explicit GraphState(Math math);

  TensorView AddInput(const std::string& name, DType dtype, DimSpan shape,
                      absl::Span<const std::string> axis_names);

  void NameNext(std::string name) { next_name_ = std::move(name); }
  // Returns the node's first output.
  TensorView AddNode(const char* op, absl::FunctionRef<absl::Status(Binder&, v1::Node&)> describe);
  // Gives the newest node its next output.
  TensorView AddOutput(const char* suffix);

  // The first mistake made while building, or else the program.
  absl::StatusOr<ProgramSource> Finish(const NamedTensors& outputs) const;

 private:
  TensorView ValueNamed(std::string name);

  ProgramSource source_;
  absl::Status status_;
  std::string next_name_;
};

}  // namespace tilewire::internal
