// What a call asks to have computed, be it one op or a program.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tilewire/server/core/outputs.h"
#include "tilewire/server/core/programs.h"
#include "tilewire/server/core/translate.h"

namespace tilewire::server {

// Points into the request that it was made from.
struct Task {
  std::shared_ptr<const Graph> graph;
  std::vector<Source> sources;  // One for each input of the graph, each with its tensor.
  std::vector<Target> targets;  // One for each output.

  // Equal only for equal graphs. Empty where finding it would cost more than planning again.
  std::string identity;

  // For a call of one op.
  const google::protobuf::Message* op = nullptr;

  // For a program.
  const v1::Program* program = nullptr;
  std::shared_ptr<Resident> loaded;
  bool profile = false;
  bool keep_program = false;
};

template <typename Request>
absl::StatusOr<Task> MakeOpTask(const Request& request) {
  absl::StatusOr<Translation> translation = TranslateOp(request);
  if (!translation.ok()) return translation.status();
  Task task = {std::move(translation->graph), std::move(translation->sources)};
  task.op = &request;
  task.targets.assign(task.graph->outputs.size(),
                      {"result", &v1::ResultOptions::default_instance()});
  task.targets.front().options = &request.result();
  return task;
}

absl::StatusOr<Task> MakeRunTask(const v1::RunRequest& request, Call& call);

}  // namespace tilewire::server
