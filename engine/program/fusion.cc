// There are four kinds of fusion. None changes a bit.
//
// - A reader becomes further stages of its producer's output pipeline. Every stage rounds as the op
//   that it replaces would, so this needs only that storing the result would not have rounded it,
//   or that the stage is a clamp which does not mind.
// - A reader takes a product block by block.
// - A reader scales an int8 operand itself.
// - The reader of a join is applied to each part, with which it may then fuse in the other ways.
#include "tilewire/engine/program/fusion.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/output/stage_facts.h"
#include "tilewire/engine/program/joins.h"

namespace tilewire {
namespace {

// Returns a copy whose op can be changed through `op`.
BoundOp Changeable(const BoundOp& bound, Op*& op) {
  BoundOp copy = bound;
  auto changed = std::make_shared<Op>(*bound.op);
  copy.op = op = changed.get();
  copy.changed_op = std::move(changed);
  return copy;
}

int AddOperand(BoundOp& bound, int slot, const TensorSpec& spec) {
  bound.operands.push_back(slot);
  bound.specs.push_back(spec);
  return static_cast<int>(bound.operands.size()) - 1;
}

// Returns the axis that each axis of the reader's operand was, if its view steps only permute.
std::optional<Dims> OrderOf(const Reader& reader) {
  const int rank = reader.bound.specs[reader.operand].rank();
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (const ViewStep& step : reader.steps) {
    const auto* permute = std::get_if<PermuteStep>(&step);
    if (permute == nullptr || std::ssize(permute->axes) != rank) return std::nullopt;
    const Dims before = order;
    for (int axis = 0; axis < rank; ++axis) {
      order[axis] = before[FromFront(permute->axes[axis], rank)];
    }
  }
  return order;
}

int AxisAfter(const Dims& order, int axis) {
  return static_cast<int>(std::ranges::find(order, axis) - order.begin());
}

// Returns the reader with the first operand of `source` in place of the one that it fuses.
BoundOp ReadingInstead(const BoundOp& reader, int operand, const BoundOp& source,
                       const Dims& order) {
  BoundOp changed = reader;
  changed.operands[operand] = source.operands[0];
  changed.specs[operand] = source.specs[0];
  changed.specs[operand].view = *source.specs[0].view.Permute(order);
  return changed;
}

std::vector<StageForm> StageForms(const BoundOp& bound, int operand) {
  return Ask(*bound.op, [&](const auto& definition, const auto& options) {
    if (definition.as_stages == nullptr) return std::vector<StageForm>();
    return definition.as_stages(options, bound.specs, operand);
  });
}

BoundOp WithStages(const BoundOp& producer, const BoundOp& reader, StageForm form) {
  Op* op = nullptr;
  BoundOp fused = Changeable(producer, op);
  for (Stage& stage : form.stages) {
    for (const auto& tensor : TensorsOf(stage)) {
      int& position = *tensor.position;
      position = AddOperand(fused, reader.operands[position], form.operands[position]);
    }
    StagesOf(*op)->push_back(std::move(stage));
  }
  return fused;
}

// Lists the ways to compute `bound`, of `shape`, as an op with an output pipeline. An op that is
// itself only stages becomes a map.
std::vector<BoundOp> WithPipeline(const BoundOp& bound, const Dims& shape) {
  if (StagesOf(*bound.op) != nullptr) return {bound};
  static const Op* const kEmptyMap = new Op(MapOptions{});
  std::vector<BoundOp> maps;
  for (int operand = 0; operand < std::ssize(bound.specs); ++operand) {
    if (bound.specs[operand].shape() != shape) continue;
    BoundOp map = CopyOf(bound, operand);
    map.op = kEmptyMap;
    for (StageForm& form : StageForms(bound, operand)) {
      maps.push_back(WithStages(map, bound, std::move(form)));
    }
  }
  return maps;
}

// Rounding keeps order, so it can change places with bounds that both 16-bit floats hold.
bool CommutesWithRounding(const Stage& stage) {
  if (const auto* activate = std::get_if<ActivateStage>(&stage)) {
    return activate->function == Activation::kRelu || activate->function == Activation::kRelu6;
  }
  const auto is_exact = [](double bound) {
    if (bound == 0) return !std::signbit(bound);
    return std::isinf(bound) || (bound == std::trunc(bound) && std::abs(bound) <= 256);
  };
  const auto* clamp = std::get_if<ClampStage>(&stage);
  return clamp != nullptr && is_exact(clamp->low) && is_exact(clamp->high);
}

// Whether `form` gives the same after `stages` as on their stored result.
bool CanFollow(const std::vector<Stage>& stages, DType result, const StageForm& form) {
  if (!stages.empty() && std::holds_alternative<CastStage>(stages.back())) return false;
  if (result == DType::kFloat16 || result == DType::kBFloat16) {
    return std::ranges::all_of(form.stages, CommutesWithRounding);
  }
  return result == DType::kFloat32 || result == DType::kFloat64 || result == DType::kInt32;
}

std::vector<BoundOp> AsFurtherStages(const BoundOp& producer, const Reader& reader) {
  const TensorSpec& read = reader.bound.specs[reader.operand];
  const std::vector<StageForm> forms = StageForms(reader.bound, reader.operand);
  if (forms.empty() || !reader.steps.empty() || reader.needed_results > 1) return {};
  std::vector<BoundOp> fusions;
  for (const BoundOp& head : WithPipeline(producer, read.shape())) {
    const std::vector<Stage>& stages = *StagesOf(*head.op);
    if (std::ssize(stages) >= kMaxStages) continue;
    for (const StageForm& form : forms) {
      if (CanFollow(stages, read.dtype, form))
        fusions.push_back(WithStages(head, reader.bound, form));
    }
  }
  return fusions;
}

std::optional<BoundOp> WithScaling(const BoundOp& producer, const Reader& reader) {
  std::optional<Quantization> scaling =
      Ask(*producer.op, [&](const auto& definition, const auto& options) {
        return definition.as_scaling == nullptr ? std::nullopt
                                                : definition.as_scaling(options, producer.specs);
      });
  const std::optional<Dims> order = scaling ? OrderOf(reader) : std::nullopt;
  if (!scaling || !order) return std::nullopt;
  Op* op = nullptr;
  BoundOp fused = Changeable(ReadingInstead(reader.bound, reader.operand, producer, *order), op);
  const auto rank = static_cast<int>(order->size());
  scaling->axis = AxisAfter(*order, FromFront(scaling->axis.value_or(-1), rank));
  if (std::optional<int>& list = scaling->scales_operand) {
    list = AddOperand(fused, producer.operands[*list], producer.specs[*list]);
  }
  const auto take = [&](auto& options) {
    const auto take_scaling = options.kDefinition.take_scaling;
    return take_scaling != nullptr && take_scaling(options, reader.operand, *scaling);
  };
  return std::visit(take, *op) ? std::optional(std::move(fused)) : std::nullopt;
}

bool IsProduct(const Op& op) {
  return Ask(op,
             [](const auto& definition, auto&) { return definition.plan_blockwise != nullptr; });
}

bool TakesBlocksOf(const Reader& reader, const BoundOp& producer) {
  const auto takes_blocks = [](const auto& op, auto&) { return op.plan_after_product != nullptr; };
  const auto is_product = [](const BoundOp& bound) { return IsProduct(*bound.op); };
  // A consumer is kept by its address in the graph.
  return reader.steps.empty() && reader.bound.changed_op == nullptr &&
         Ask(*reader.bound.op, takes_blocks) &&
         (producer.parts.empty() ? is_product(producer)
                                 : std::ranges::all_of(producer.parts, is_product));
}

// How a reader is cut where its operand is: along this axis of its result, and of each operand.
struct Cut {
  int axis;
  std::vector<RowTracer::Source> operands;
};

std::optional<Cut> FindCut(const Reader& reader, int operand_axis) {
  for (int axis = 0; axis < std::ssize(reader.result_shape); ++axis) {
    Cut cut{axis};
    for (const TensorSpec& spec : reader.bound.specs) cut.operands.push_back({spec.shape()});
    RowTracer tracer(absl::MakeSpan(cut.operands), reader.result_shape, axis);
    if (TraceRowsOf(*reader.bound.op, tracer) &&
        cut.operands[reader.operand].axis == operand_axis) {
      return cut;
    }
  }
  return std::nullopt;
}

BoundOp Sliced(BoundOp bound, const Cut& cut, Interval place) {
  for (size_t operand = 0; operand < bound.specs.size(); ++operand) {
    const int axis = cut.operands[operand].axis;
    if (axis < 0) continue;
    std::vector<Range> ranges(axis + 1);
    ranges[axis] = {place.begin, place.end};
    bound.specs[operand].view = *bound.specs[operand].view.Slice(ranges);
  }
  return bound;
}

// A part that is only copied gains by being read where it lies, if it is resident or if the reader
// is no more than a pass over it.
std::vector<BoundOp> PartFusions(const BoundOp& part, const Reader& reader, const Dims& order) {
  if (!IsCopy(part)) return Fusions(part, reader);
  const Op& op = *reader.bound.op;
  const bool only_scales =
      Ask(op, [](const auto& definition, auto&) { return definition.as_scaling != nullptr; });
  const bool gains = !StageForms(reader.bound, reader.operand).empty() ||
                     (part.specs[0].resident && (IsProduct(op) || only_scales));
  if (!gains) return {};
  return {ReadingInstead(reader.bound, reader.operand, part, order)};
}

std::vector<BoundOp> AppliedToParts(const BoundOp& producer, int axis, const Reader& reader) {
  const std::optional<Dims> order = OrderOf(reader);
  // Each part would hold the reader's lists again.
  if (!order || reader.needed_results > 1 || HoldsLongList(*reader.bound.op)) return {};
  const std::optional<Cut> cut = FindCut(reader, AxisAfter(*order, axis));
  if (!cut) return {};

  const BoundOp join = WithParts(producer, axis);
  std::vector<std::vector<BoundOp>> choices;
  size_t most_choices = 0;
  int64_t start = 0;
  for (size_t i = 0; i < join.parts.size(); start += join.part_lengths[i++]) {
    const BoundOp slice = Sliced(reader.bound, *cut, {start, start + join.part_lengths[i]});
    Dims shape(reader.result_shape.begin(), reader.result_shape.end());
    shape[cut->axis] = join.part_lengths[i];
    choices.push_back(
        PartFusions(join.parts[i], {slice, reader.operand, reader.steps, shape, 1}, *order));
    if (choices.back().empty()) return {};
    most_choices = std::max(most_choices, choices.back().size());
  }

  // All parts make their first choice, then their second, and so on.
  std::vector<BoundOp> fusions;
  for (size_t choice = 0; choice < most_choices; ++choice) {
    std::vector<BoundOp> parts;
    for (const auto& own : choices) parts.push_back(own[std::min(choice, own.size() - 1)]);
    std::optional<BoundOp> joined = Join(std::move(parts), join.part_lengths, cut->axis);
    if (joined) fusions.push_back(*std::move(joined));
  }
  return fusions;
}

}  // namespace

std::vector<BoundOp> Fusions(const BoundOp& producer, const Reader& reader) {
  if (producer.consumer != nullptr) return {};
  if (TakesBlocksOf(reader, producer)) {
    BoundOp fused = producer;
    fused.consumer = reader.bound.op;
    return {std::move(fused)};
  }
  const int rank = reader.bound.specs[reader.operand].rank();
  if (const std::optional<int> axis = JoinAxis(*producer.op, rank)) {
    return AppliedToParts(producer, *axis, reader);
  }
  if (std::optional<BoundOp> scaled = WithScaling(producer, reader)) return {*std::move(scaled)};
  return AsFurtherStages(producer, reader);
}

}  // namespace tilewire
