// A model that servers serve by name, from their --model-dir.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tilewire/client/program.h"

namespace tilewire {

// From Client::Model. It is only a name, so each call reaches whatever the server has under that
// name then. Copies are cheap, and any number of threads may share one.
class ServedModel {
 public:
  using Outputs = Program::Outputs;

  const std::string& name() const { return name_; }
  // 0 stands for the highest that is ready. CallInfo says which one answered.
  int64_t version() const { return version_; }

  absl::StatusOr<Outputs> Run(const NamedTensors& inputs, const RunOptions& options = {}) const;
  Future<Outputs> Start(NamedTensors inputs, RunOptions options = {}) const;

  // Sends the inputs' dtypes and layouts, but not their elements.
  absl::StatusOr<CallPlan> Explain(const NamedTensors& inputs,
                                   const RunOptions& options = {}) const;

 private:
  friend class Client;

  ServedModel(std::shared_ptr<internal::Session> session, std::string name, int64_t version)
      : session_(std::move(session)), name_(std::move(name)), version_(version) {}

  std::shared_ptr<internal::Session> session_;
  std::string name_;
  int64_t version_;
};

}  // namespace tilewire
