#include "tilewire/engine/ops/common/row_tracer.h"

#include <algorithm>

#include "tilewire/engine/output/stage_facts.h"

namespace tilewire {

// With a single row, a length of 1 could be that row or a broadcast. A constant is the latter.
bool RowTracer::AlongUnlessBroadcast(int operand, int axis) {
  if (axis < 0) return true;
  const Source& source = operands_[operand];
  const bool is_repeated = source.shape[axis] == 1 && (result_[axis_] > 1 || source.is_constant);
  return is_repeated || Along(operand, axis);
}

bool RowTracer::BroadcastAll() {
  for (int operand = 0; operand < operand_count(); ++operand) Broadcast(operand);
  return true;
}

bool RowTracer::List(size_t entries, std::optional<int> operand) {
  return operand.has_value() ? AlongUnlessBroadcast(*operand, RankOf(*operand) - 1) : entries <= 1;
}

bool RowTracer::Stages(const std::vector<Stage>& stages, int default_axis) {
  return std::ranges::all_of(stages, [&](const Stage& stage) {
    if (BroadcastsTensors(stage)) {
      for (const auto& tensor : TensorsOf(stage)) Broadcast(*tensor.position);
      return true;
    }
    const std::optional<int>* axis = AxisOf(stage);
    if (axis == nullptr || !IsAxis(axis->value_or(default_axis))) return true;
    for (const auto& tensor : TensorsOf(stage)) List(0, *tensor.position);
    return !HoldsLongList(stage);
  });
}

}  // namespace tilewire
