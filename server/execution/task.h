// What a front end asks to have computed: a program, with one call's inputs and results.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tilewire/engine/program/graph.h"
#include "tilewire/server/execution/inputs.h"
#include "tilewire/server/execution/profile.h"
#include "tilewire/server/execution/results.h"

namespace tilewire::server {

// An input of a graph that is the same in every call.
struct Constant {
  TensorSpec spec;
  // This is unset if the elements lie in the store, where each call finds them again.
  Operand operand;
};

// A graph with what does not change from call to call. A call of one op is a program of one node.
struct Program {
  // Two programs have the same identity only if their graphs and constants are equal. Plans and
  // batches are shared by it, so a program whose identity is empty shares neither.
  std::string identity;
  std::shared_ptr<const Graph> graph;
  int64_t graph_bytes = 0;
  // These are the graph's last inputs.
  std::vector<Constant> constants;
  // What a loaded program holds in the budget between calls. It is 0 for one that came with a call.
  int64_t loaded_bytes = 0;
};

struct Task {
  std::vector<TensorSpec> InputSpecs() const;
  std::vector<ResultLayout> Layouts() const;

  // The inputs and then the constants, as a plan takes them.
  std::vector<Operand> Operands() const;

  // What the task keeps alive in the store.
  int64_t ResidentBytes() const;

  std::shared_ptr<const Program> program;
  // These are the graph's first inputs.
  std::vector<Input> inputs;
  // Each of the program's constants has an entry, which is null unless it lies in the store.
  std::vector<std::shared_ptr<Resident>> resident_constants;
  // Each of the graph's outputs has an entry.
  std::vector<Result> results;
  // Whether each step is timed.
  bool profile = false;
  // If this is set, so is `profile`, and the times also go there.
  ProfileSampler* sampler = nullptr;
};

}  // namespace tilewire::server
