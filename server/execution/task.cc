// Lists a task's tensors in the forms that the engine takes.
#include "tilewire/server/execution/task.h"

#include <algorithm>

namespace tilewire::server {

std::vector<TensorSpec> Task::InputSpecs() const {
  std::vector<TensorSpec> specs;
  specs.reserve(inputs.size());
  for (const Input& input : inputs) specs.push_back(input.spec);
  return specs;
}

std::vector<ResultLayout> Task::Layouts() const {
  std::vector<ResultLayout> layouts;
  layouts.reserve(results.size());
  for (const Result& result : results) layouts.push_back(result.layout);
  return layouts;
}

std::vector<Operand> Task::Operands() const {
  std::vector<Operand> operands;
  operands.reserve(inputs.size() + resident_constants.size());
  for (const Input& input : inputs) operands.push_back({input.bytes.data(), input.resident.get()});
  for (size_t i = 0; i < resident_constants.size(); ++i) {
    Resident* const resident = resident_constants[i].get();
    operands.push_back(resident != nullptr ? resident->AsWeight() : program->constants[i].operand);
  }
  return operands;
}

int64_t Task::ResidentBytes() const {
  absl::InlinedVector<const Resident*, 4> used;
  for (const Input& input : inputs) used.push_back(input.resident.get());
  for (const auto& resident : resident_constants) used.push_back(resident.get());
  std::ranges::sort(used);
  used.erase(std::unique(used.begin(), used.end()), used.end());
  int64_t bytes = program != nullptr ? program->loaded_bytes : 0;
  for (const Resident* resident : used) {
    if (resident != nullptr) bytes += resident->content().bytes;
  }
  return bytes;
}

}  // namespace tilewire::server
