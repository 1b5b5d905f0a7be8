// One table of the kinds of op, and the few facts about them that depend on their options.
#include "tilewire/engine/program/op_traits.h"

#include <array>
#include <utility>

#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

struct Kind {
  const char* name;
  const char* first_operand;
  const char* second_operand = nullptr;
  int results = 1;
};

// In the order of Op's alternatives.
constexpr std::array<Kind, std::variant_size_v<Op>> kKinds = {{
    {"matmul", "a", "b"},
    {"conv", "x", "w"},
    {"pack", "x"},
    {"unpack", "x"},
    {"materialize", "x"},
    {"quantize", "x", nullptr, 3},
    {"dequantize", "x"},
    {"requantize", "x"},
    {"conv_transpose", "x", "w"},
    {"binary", "a", "b"},
    {"map", "x"},
    {"pool", "x"},
    {"concat", "parts[0]"},
    {"softmax", "x"},
    {"layer_norm", "x"},
    {"top_k", "x", nullptr, 2},
}};

// The operands that come before those of the stages.
int OwnOperands(const Op& op) {
  if (const auto* norm = std::get_if<LayerNormOptions>(&op)) {
    return 1 + (norm->has_scale ? 1 : 0) + (norm->has_bias ? 1 : 0);
  }
  return kKinds[op.index()].second_operand == nullptr ? 1 : 2;
}

OperatorOr PlanRequantize(absl::Span<const TensorSpec> operands, const RequantizeOptions& options,
                          const ResultLayout& layout, const Cpu& cpu) {
  if (operands[0].dtype != DType::kInt32) {
    return Invalid("x is ", Name(operands[0].dtype), " but must hold int32 sums");
  }
  return PlanMap(operands, options, layout, cpu);
}

}  // namespace

const char* Name(const Op& op) { return kKinds[op.index()].name; }

OperatorOr PlanOp(const Op& op, absl::Span<const TensorSpec> operands, const ResultLayout& layout,
                  const Cpu& cpu) {
  const auto with = [&](auto plan, const auto& options) {
    return plan(operands, options, layout, cpu);
  };
  return std::visit(
      Overloaded{
          [&](const MatMulOptions& options) { return with(PlanMatMul, options); },
          [&](const ConvOptions& options) { return with(PlanConv, options); },
          [&](const PackOptions& options) { return with(PlanPack, options); },
          [&](const UnpackOptions& options) { return with(PlanUnpack, options); },
          [&](const MaterializeOptions&) { return PlanMaterialize(operands, layout, cpu); },
          [&](const QuantizeOptions& options) { return with(PlanQuantize, options); },
          [&](const DequantizeOptions& options) { return with(PlanDequantize, options); },
          [&](const RequantizeOptions& options) { return with(PlanRequantize, options); },
          [&](const ConvTransposeOptions& options) { return with(PlanConvTranspose, options); },
          [&](const BinaryOptions& options) { return with(PlanBinary, options); },
          [&](const MapOptions& options) { return with(PlanMap, options); },
          [&](const PoolOptions& options) { return with(PlanPool, options); },
          [&](const ConcatOptions& options) { return with(PlanConcat, options); },
          [&](const SoftmaxOptions& options) { return with(PlanSoftmax, options); },
          [&](const LayerNormOptions& options) { return with(PlanLayerNorm, options); },
          [&](const TopKOptions& options) { return with(PlanTopK, options); },
      },
      op);
}

absl::Status CheckOperandCount(const Op& op, int count) {
  const int own = OwnOperands(op);
  const std::vector<Stage>* stages = StagesOf(op);
  const bool takes_more = stages != nullptr || std::holds_alternative<ConcatOptions>(op);
  if (count < own || (count > own && !takes_more)) {
    return Invalid("has ", count, " operands but takes ", takes_more ? "at least " : "", own);
  }
  if (stages == nullptr) return absl::OkStatus();
  for (size_t i = 0; i < stages->size(); ++i) {
    const int* operand = OperandOf((*stages)[i]);
    if (operand != nullptr && (*operand < own || *operand >= count)) {
      return Invalid("stages[", i, "] names operand ", *operand, ", which is no stage's tensor");
    }
  }
  return absl::OkStatus();
}

int ResultCount(const Op& op) { return kKinds[op.index()].results; }

std::string OperandName(const Op& op, int operand) {
  const Kind& kind = kKinds[op.index()];
  if (operand == 0) return kind.first_operand;
  if (operand == 1 && kind.second_operand != nullptr) return kind.second_operand;
  if (const auto* norm = std::get_if<LayerNormOptions>(&op)) {
    return operand == 1 && norm->has_scale ? "scale" : "bias";
  }
  const std::vector<Stage>* stages = StagesOf(op);
  if (stages == nullptr) return absl::StrCat("parts[", operand, "]");
  for (const Stage& stage : *stages) {
    const int* named = OperandOf(stage);
    if (named == nullptr || *named != operand) continue;
    return std::holds_alternative<BiasStage>(stage) ? "bias" : "add";
  }
  return absl::StrCat("operand ", operand);
}

const std::vector<Stage>* StagesOf(const Op& op) {
  return std::visit(
      [](const auto& options) -> const std::vector<Stage>* {
        if constexpr (requires { options.stages; }) return &options.stages;
        return nullptr;
      },
      op);
}

std::vector<Stage>* StagesOf(Op& op) {
  return const_cast<std::vector<Stage>*>(StagesOf(std::as_const(op)));
}

const int* OperandOf(const Stage& stage) {
  if (const auto* bias = std::get_if<BiasStage>(&stage)) return &bias->operand;
  if (const auto* add = std::get_if<AddStage>(&stage)) return &add->operand;
  return nullptr;
}

int* OperandOf(Stage& stage) { return const_cast<int*>(OperandOf(std::as_const(stage))); }

const std::optional<int>* AxisOf(const Stage& stage) {
  using Axis = const std::optional<int>*;
  const auto if_any_list = [](const std::optional<int>& axis, const auto&... lists) -> Axis {
    return ((lists.size() > 1) || ...) ? &axis : nullptr;
  };
  return std::visit(
      Overloaded{
          [](const BiasStage& s) -> Axis { return &s.axis; },
          [&](const RequantizeStage& s) {
            return if_any_list(s.axis, s.scales, s.multipliers, s.exponents);
          },
          [&](const IntegerScaleStage& s) { return if_any_list(s.axis, s.offsets, s.multipliers); },
          [&](const DequantizeStage& s) { return if_any_list(s.axis, s.scales); },
          [](const auto&) -> Axis { return nullptr; },
      },
      stage);
}

std::optional<int>* AxisOf(Stage& stage) {
  return const_cast<std::optional<int>*>(AxisOf(std::as_const(stage)));
}

std::string Label(const Node& node) {
  if (node.name.empty()) return Name(node.op);
  return absl::StrCat("node \"", node.name, "\" (", Name(node.op), ")");
}

}  // namespace tilewire
