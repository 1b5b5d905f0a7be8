#include "tilewire/server/loading/warm_up.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/execution/computation.h"

namespace tilewire::server {
namespace {

using InputShapes = std::vector<Dims>;

// What to try for the open axes: the first of an input, the second of an image, and any other.
struct Guess {
  int64_t batch;
  int64_t channels;
  int64_t length;
};

InputShapes ShapesFor(const Model& model, const Guess& guess) {
  InputShapes shapes;
  std::map<std::string, int64_t> named;
  for (const NamedDeclaration& input : model.inputs) {
    Dims& shape = shapes.emplace_back(input.shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      shape[axis] = axis == 0                        ? guess.batch
                    : axis == 1 && shape.size() >= 4 ? guess.channels
                                                     : guess.length;
      if (axis >= input.axis_names.size() || input.axis_names[axis].empty()) continue;
      shape[axis] = named.try_emplace(input.axis_names[axis], shape[axis]).first->second;
    }
  }
  return shapes;
}

// The cheap and likely ones come first. None comes twice.
std::vector<InputShapes> GuessShapes(const Model& model) {
  std::vector<InputShapes> guesses;
  for (const int64_t batch : {1, 2}) {
    for (const int64_t length : {64, 224, 32, 256, 512, 1024, 16384, 8, 3, 1}) {
      for (const int64_t channels : {int64_t{3}, int64_t{1}, length}) {
        InputShapes shapes = ShapesFor(model, {batch, channels, length});
        if (std::ranges::count(guesses, shapes) == 0) guesses.push_back(std::move(shapes));
      }
    }
  }
  return guesses;
}

absl::StatusOr<Task> TaskOn(const ModelPtr& model, const InputShapes& shapes) {
  Task task;
  for (size_t i = 0; i < shapes.size(); ++i) {
    TW_RETURN_IF_ERROR(CheckShape(shapes[i]));
    Input& input =
        task.inputs.emplace_back(Input{.spec = {model->inputs[i].dtype, View(shapes[i])}});
    TW_RETURN_IF_ERROR(CheckSpec(input.spec));
    input.incoming_bytes = DenseBytes(input.spec);
  }
  task.results.resize(model->program.graph->outputs.size());
  SetProgram(task, model);
  return task;
}

// A length that differs between two plans follows from the inputs.
void NoteOutputs(const PlanInfo& plan, Model& model) {
  for (size_t i = 0; i < plan.results.size(); ++i) {
    const TensorSpec& result = plan.results[i].tensor;
    if (i == model.outputs.size()) {
      model.outputs.push_back(
          {{result.dtype, result.shape()}, model.program.graph->outputs[i].name});
    }
    Dims& shape = model.outputs[i].shape;
    for (size_t axis = 0; axis < std::min(shape.size(), result.shape().size()); ++axis) {
      if (shape[axis] != result.shape()[axis]) shape[axis] = -1;
    }
  }
}

// Returns the first guess that the model takes.
absl::StatusOr<InputShapes> PlanGuesses(const std::shared_ptr<Model>& model,
                                        const std::vector<InputShapes>& guesses, Call& call) {
  const bool knows_outputs = !model->outputs.empty();
  std::optional<InputShapes> first;
  absl::Status failure;
  for (const InputShapes& shapes : guesses) {
    TW_RETURN_IF_ERROR(call.caller.cancellation->Check());
    const absl::StatusOr<Task> task = TaskOn(model, shapes);
    const absl::StatusOr<PlanPtr> plan = task.ok() ? PlanTask(*task, call) : task.status();
    failure.Update(plan.status());
    if (!plan.ok()) continue;
    if (knows_outputs) return shapes;
    if (!first) first = shapes;
    NoteOutputs((*plan)->info(), *model);
  }
  if (!first) return failure;
  return *first;
}

absl::Status RunOnZeros(const ModelPtr& model, const InputShapes& shapes, Call& call) {
  TW_ASSIGN_OR_RETURN(Task task, TaskOn(model, shapes));
  task.profile = true;
  Computation computation(call, task);
  TW_RETURN_IF_ERROR(computation.CheckAndPlan());
  const auto fill = [&] {
    for (const Input& input : task.inputs)
      std::fill_n(input.buffer.data(), input.bytes.size(), std::byte{0});
    return absl::OkStatus();
  };
  TW_ASSIGN_OR_RETURN(const Reservation memory, computation.Admit(0, fill));
  TW_RETURN_IF_ERROR(computation.Run());
  model->profile.Store(computation.TakeProfile(), /*is_from_a_caller=*/false);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> WarmUp(const std::shared_ptr<Model>& model, Call& call) {
  const std::vector<InputShapes> guesses = GuessShapes(*model);
  const absl::StatusOr<InputShapes> shapes = PlanGuesses(model, guesses, call);
  if (!shapes.ok()) {
    if (guesses.size() == 1 || !absl::IsInvalidArgument(shapes.status())) return shapes.status();
    absl::Status status =
        Annotate(shapes.status(), "none of the usual lengths suits its open axes");
    if (model->outputs.empty()) return status;
    return std::string(status.message());
  }
  // The first run packs the weights, so only the second is timed as calls will be.
  absl::Status status = RunOnZeros(model, *shapes, call);
  if (status.ok()) status = RunOnZeros(model, *shapes, call);
  TW_RETURN_IF_ERROR(call.caller.cancellation->Check());
  return std::string(status.message());
}

}  // namespace tilewire::server
