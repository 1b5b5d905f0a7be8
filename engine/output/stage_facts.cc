#include "tilewire/engine/output/stage_facts.h"

#include <array>
#include <utility>

#include "tilewire/engine/tensor/overloaded.h"

namespace tilewire {
namespace {

// The names are in the order of Stage's alternatives.
constexpr std::array<const char*, std::variant_size_v<Stage>> kNames = {
    "scale",      "bias",       "add",           "activation",
    "clamp",      "requantize", "integer_scale", "fixed_point_tanh",
    "dequantize", "quantize",   "cast",          "multiply",
    "where"};

}  // namespace

const char* Name(const Stage& stage) { return kNames[stage.index()]; }

absl::InlinedVector<StageTensor<const int>, 3> TensorsOf(const Stage& stage) {
  absl::InlinedVector<StageTensor<const int>, 3> tensors;
  const auto list = [&](const char* name, const std::optional<int>& position) {
    if (position.has_value()) tensors.push_back({name, &*position});
  };
  std::visit(Overloaded{
                 [&](const BiasStage& s) { tensors.push_back({"bias", &s.operand}); },
                 [&](const AddStage& s) { tensors.push_back({"add", &s.operand}); },
                 [&](const MultiplyStage& s) { tensors.push_back({"multiply", &s.operand}); },
                 [&](const WhereStage& s) {
                   tensors = {{"condition", &s.condition}, {"otherwise", &s.otherwise}};
                 },
                 [&](const RequantizeStage& s) {
                   list("scales", s.scales_operand);
                   list("multipliers", s.multipliers_operand);
                   list("exponents", s.exponents_operand);
                 },
                 [&](const IntegerScaleStage& s) {
                   list("offsets", s.offsets_operand);
                   list("multipliers", s.multipliers_operand);
                 },
                 [&](const DequantizeStage& s) { list("scales", s.scales_operand); },
                 [](const auto&) {},
             },
             stage);
  return tensors;
}

absl::InlinedVector<StageTensor<int>, 3> TensorsOf(Stage& stage) {
  absl::InlinedVector<StageTensor<int>, 3> tensors;
  for (const auto [name, position] : TensorsOf(std::as_const(stage))) {
    tensors.push_back({name, const_cast<int*>(position)});
  }
  return tensors;
}

bool BroadcastsTensors(const Stage& stage) {
  return std::holds_alternative<AddStage>(stage) || std::holds_alternative<MultiplyStage>(stage) ||
         std::holds_alternative<WhereStage>(stage);
}

bool HoldsLongList(const Stage& stage) {
  const auto any_long = [](const auto&... lists) { return ((lists.size() > 1) || ...); };
  return std::visit(
      Overloaded{
          [&](const RequantizeStage& s) { return any_long(s.scales, s.multipliers, s.exponents); },
          [&](const IntegerScaleStage& s) { return any_long(s.offsets, s.multipliers); },
          [&](const DequantizeStage& s) { return any_long(s.scales); },
          [](const auto&) { return false; },
      },
      stage);
}

const std::optional<int>* AxisOf(const Stage& stage) {
  if (!HoldsLongList(stage) && TensorsOf(stage).empty()) return nullptr;
  return std::visit(
      [](const auto& which) -> const std::optional<int>* {
        if constexpr (requires { which.axis; }) return &which.axis;
        return nullptr;
      },
      stage);
}

std::optional<int>* AxisOf(Stage& stage) {
  return const_cast<std::optional<int>*>(AxisOf(std::as_const(stage)));
}

}  // namespace tilewire
