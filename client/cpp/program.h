// A graph that servers have checked and keep under a handle.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/client/future.h"
#include "tilewire/client/graph.h"
#include "tilewire/client/options.h"

namespace tilewire {
namespace internal {
class Session;
struct ProgramSource;
struct ProgramState;
}  // namespace internal

// From Client::Load or Client::LoadFile. A replica that lacks the program or its weights is given
// them again. Copies are cheap, and any number of threads may share one.
class Program {
 public:
  struct Input {
    std::string name;
    DType dtype;
    Dims shape;  // With kAnyLength where it may vary.
  };
  using Outputs = std::map<std::string, Tensor>;

  const std::string& handle() const;
  const std::vector<Input>& inputs() const;
  const std::vector<std::string>& output_names() const;

  absl::StatusOr<Outputs> Run(const NamedTensors& inputs, const RunOptions& options = {}) const;
  Future<Outputs> Start(NamedTensors inputs, RunOptions options = {}) const;

  // Sends the inputs' dtypes and layouts, but not their elements.
  absl::StatusOr<CallPlan> Explain(const NamedTensors& inputs,
                                   const RunOptions& options = {}) const;

  // Writes the program and its weights to one file. Weights without a snapshot are fetched.
  absl::Status Save(const std::string& path, const CallOptions& options = {}) const;

 private:
  friend class Client;

  static absl::StatusOr<Program> Load(std::shared_ptr<internal::Session> session,
                                      internal::ProgramSource source, const CallOptions& options);

  explicit Program(std::shared_ptr<internal::ProgramState> state) : state_(std::move(state)) {}

  std::shared_ptr<internal::ProgramState> state_;
};

}  // namespace tilewire
