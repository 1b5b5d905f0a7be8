// A reader joins its producer as further stages of the output pipeline. Every stage rounds as the
// op that it replaces would, so no bit changes as long as storing the producer's result would not
// have rounded it either.
#include "tilewire/engine/program/fusion.h"

#include <iterator>
#include <utility>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/output/stage_facts.h"

namespace tilewire {
namespace {

// Whether the result holds exactly what the pipeline's registers held.
bool StoresUnrounded(const std::vector<Stage>& stages, DType result) {
  const bool is_cast = !stages.empty() && std::holds_alternative<CastStage>(stages.back());
  return !is_cast &&
         (result == DType::kFloat32 || result == DType::kFloat64 || result == DType::kInt32);
}

BoundOp WithStages(const BoundOp& producer, const BoundOp& reader, StageForm form) {
  const auto op = std::make_shared<Op>(*producer.op);
  BoundOp fused = producer;
  fused.op = op.get();
  fused.changed_op = op;
  for (Stage& stage : form.stages) {
    for (const auto& tensor : TensorsOf(stage)) {
      fused.operands.push_back(reader.operands[*tensor.position]);
      fused.specs.push_back(form.operands[*tensor.position]);
      *tensor.position = static_cast<int>(fused.operands.size()) - 1;
    }
    StagesOf(*op)->push_back(std::move(stage));
  }
  return fused;
}

bool TakesBlocksOf(const Op& reader, const Op& producer) {
  return Ask(reader, [](const auto& op, auto&) { return op.plan_after_product != nullptr; }) &&
         Ask(producer, [](const auto& op, auto&) { return op.plan_blockwise != nullptr; });
}

}  // namespace

std::vector<BoundOp> Fusions(const BoundOp& producer, const BoundOp& reader, int operand,
                             int needed_results) {
  if (producer.consumer != nullptr) return {};
  // A consumer is kept by its address in the graph.
  if (reader.changed_op == nullptr && TakesBlocksOf(*reader.op, *producer.op)) {
    BoundOp fused = producer;
    fused.consumer = reader.op;
    return {std::move(fused)};
  }

  const std::vector<Stage>* stages = StagesOf(*producer.op);
  if (stages == nullptr || std::ssize(*stages) >= kMaxStages || needed_results > 1 ||
      !StoresUnrounded(*stages, reader.specs[operand].dtype)) {
    return {};
  }
  const auto as_stages = [&](const auto& definition, const auto& options) {
    if (definition.as_stages == nullptr) return std::vector<StageForm>();
    return definition.as_stages(options, reader.specs, operand);
  };
  std::vector<BoundOp> fusions;
  for (StageForm& form : Ask(*reader.op, as_stages)) {
    fusions.push_back(WithStages(producer, reader, std::move(form)));
  }
  return fusions;
}

}  // namespace tilewire
