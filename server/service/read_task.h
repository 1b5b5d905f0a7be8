// Reads a request that computes, be it one op or a program, as a task.
#pragma once

#include <vector>

#include "tilewire/server/execution/task.h"
#include "tilewire/server/service/tensors.h"

namespace tilewire::server {

// A task with the parts of the request that it was read from.
struct RequestedTask {
  Task task;
  std::vector<Source> sources;                   // Each of the task's inputs has one.
  std::vector<const v1::ResultOptions*> places;  // Each of its results has one.
  // A caller who writes plain numbers is answered in them.
  bool answers_in_values = false;
  // This is set if the program is also to be loaded.
  const v1::Program* program_to_keep = nullptr;
};

// `request` is a RunRequest or the request of an op, and lives in an arena. An op's tensors are
// moved out of it, and stay valid for as long as the arena.
absl::StatusOr<RequestedTask> ReadTask(google::protobuf::Message& request, Purpose purpose,
                                       Call& call, Exchange& exchange);

}  // namespace tilewire::server
