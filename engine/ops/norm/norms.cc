// Arranges the operands of each normalization as rows.
#include "tilewire/engine/ops/norm/norms.h"

#include <utility>
#include <vector>

#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/grid.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/common/sequence.h"
#include "tilewire/engine/ops/layer_norm.h"
#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/ops/norm/norm_operator.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Checks the operands, and returns their names.
absl::StatusOr<std::vector<const char*>> CheckFloats(Specs operands, bool has_scale,
                                                     bool has_bias) {
  std::vector<const char*> names = {"x"};
  if (has_scale) names.push_back("scale");
  if (has_bias) names.push_back("bias");
  TW_RETURN_IF_ERROR(CheckOperands(operands, names));
  for (size_t i = 0; i < names.size(); ++i)
    TW_RETURN_IF_ERROR(CheckHoldsFloats(names[i], operands[i]));
  return names;
}

absl::StatusOr<TensorSpec> Reshaped(const TensorSpec& spec, DimSpan shape) {
  TW_ASSIGN_OR_RETURN(View view, spec.view.Reshape(shape));
  return TensorSpec{spec.dtype, std::move(view)};
}

BinaryOperator OperatorOf(size_t operand, bool has_scale) {
  return operand == 1 && has_scale ? BinaryOperator::kMultiply : BinaryOperator::kAdd;
}

// Sees x and the result with the shape `rows`.
OperatorOr PlanRows(NormProblem problem, const TensorSpec& x, DimSpan rows,
                    const ResultLayout& layout, const Cpu& cpu) {
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, x.shape(), layout));
  TW_ASSIGN_OR_RETURN(problem.x, Reshaped(x, rows));
  TW_ASSIGN_OR_RETURN(problem.y, Reshaped(result.tensor, rows));
  return PlanNorm(problem, result, cpu);
}

OperatorOr PlanTrailing(const char* algorithm, Norm norm, Specs operands,
                        const LayerNormOptions& options, const ResultLayout& layout,
                        const Cpu& cpu) {
  TW_ASSIGN_OR_RETURN(const auto names, CheckFloats(operands, options.has_scale, options.has_bias));
  const TensorSpec& x = operands[0];
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, x.rank()));
  Dims rows(x.shape().begin(), x.shape().begin() + axis);
  rows.push_back(ElementCount(DimSpan(x.shape()).subspan(axis)));
  Dims one_row = x.shape();
  std::fill_n(one_row.begin(), axis, 1);

  NormProblem problem{algorithm, norm, options.epsilon};
  for (size_t i = 1; i < operands.size(); ++i) {
    const bool is_one_row = operands[i].view.Expand(one_row).ok();
    TW_ASSIGN_OR_RETURN(TensorSpec values,
                        Broadcast(names[i], operands[i], is_one_row ? one_row : x.shape()));
    TW_ASSIGN_OR_RETURN(values, Reshaped(values, is_one_row ? Dims{rows.back()} : rows));
    problem.terms.push_back({OperatorOf(i, options.has_scale), std::move(values)});
  }
  return PlanRows(std::move(problem), x, rows, layout, cpu);
}

OperatorOr PlanRmsNorm(Specs operands, const RmsNormOptions& options, const ResultLayout& layout,
                       const Cpu& cpu) {
  return PlanTrailing("rms_norm", Norm::kRootMeanSquare, operands,
                      {options.has_scale, false, options.axis, options.epsilon}, layout, cpu);
}

OperatorOr PlanGroupNorm(Specs operands, const GroupNormOptions& options,
                         const ResultLayout& layout, const Cpu& cpu) {
  TW_ASSIGN_OR_RETURN(const auto names, CheckFloats(operands, options.has_scale, options.has_bias));
  const TensorSpec& x = operands[0];
  if (x.rank() < 2)
    return Invalid("x is ", ToString(x.shape()), ", but must be [batch, channels, ...]");
  const int64_t channels = x.shape()[1];
  const int64_t groups = options.groups == 0 ? std::max<int64_t>(channels, 1) : options.groups;
  if (groups < 1 || channels % groups != 0) {
    return Invalid("groups is ", groups, ", but must divide the ", channels, " channels of x");
  }
  const Dims rows = {x.shape()[0], groups, ElementCount(DimSpan(x.shape()).subspan(1)) / groups};
  Dims along_channels(x.rank() - 1, 1);
  along_channels[0] = channels;

  NormProblem problem{"group_norm", Norm::kDeviation, options.epsilon};
  for (size_t i = 1; i < operands.size(); ++i) {
    if (operands[i].shape() != Dims{channels}) {
      return Invalid(names[i], " is ", ToString(operands[i].shape()), ", but must be [", channels,
                     "]");
    }
    TW_ASSIGN_OR_RETURN(TensorSpec values, Reshaped(operands[i], along_channels));
    TW_ASSIGN_OR_RETURN(values, Broadcast(names[i], values, x.shape()));
    TW_ASSIGN_OR_RETURN(values, Reshaped(values, rows));
    problem.terms.push_back({OperatorOf(i, options.has_scale), std::move(values)});
  }
  const auto plan = [&](Specs given) { return PlanRows(problem, given[0], rows, layout, cpu); };
  TW_ASSIGN_OR_RETURN(const View grouped, x.view.Reshape(rows));
  if (grouped.is_strided() && grouped.strides().back() == 1) return plan(operands);

  // Each group is read three times, and a convolution's result has it scattered over all pixels.
  std::vector<Sequence::Tensor> tensors;
  for (int i = 0; i < std::ssize(operands); ++i) tensors.push_back({operands[i], i});
  Sequence sequence;
  TW_ASSIGN_OR_RETURN(tensors[0], sequence.Add({tensors[0]}, [&](Specs scattered) {
    return PlanMaterialize(scattered, RowMajorLayout{}, cpu);
  }));
  return sequence.Finish(problem.algorithm, std::move(tensors), plan);
}

OperatorOr PlanLpNorm(Specs operands, const LpNormOptions& options, const ResultLayout& layout,
                      const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckFloats(operands, false, false).status());
  const TensorSpec& x = operands[0];
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, x.rank()));
  if (options.p != 1 && options.p != 2) return Invalid("p is ", options.p, ", but must be 1 or 2");
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, x.shape(), layout));
  const Dims order = OrderEndingIn(x.view, axis);
  return PlanNorm({"lp_norm", options.p == 1 ? Norm::kAbsoluteSum : Norm::kEuclidean,
                   options.epsilon, Permuted(x, order), Permuted(result.tensor, order)},
                  result, cpu);
}

template <typename Options>
bool TraceTrailing(const Options& options, RowTracer& rows) {
  return rows.axis() < FromFront(options.axis, rows.rank()) && rows.BroadcastAll() &&
         rows.InPlace();
}

}  // namespace

OperatorOr PlanLayerNorm(absl::Span<const TensorSpec> operands, const LayerNormOptions& options,
                         const ResultLayout& layout, const Cpu& cpu) {
  return PlanTrailing("layer_norm", Norm::kDeviation, operands, options, layout, cpu);
}

constinit const OpDefinition<LayerNormOptions> LayerNormOptions::kDefinition = {
    .name = {"layer_norm",
             "(x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on."},
    .fields = [](LayerNormOptions& op) -> Fields {
      return {{"x"},
              {"scale", OptionalOperand{&op.has_scale}},
              {"bias", OptionalOperand{&op.has_bias}},
              {"axis", &op.axis},
              {"epsilon", &op.epsilon}};
    },
    .plan = PlanLayerNorm,
    .trace_rows = TraceTrailing,
};

constinit const OpDefinition<RmsNormOptions> RmsNormOptions::kDefinition = {
    .name = {"rms_norm", "x / sqrt(mean(x * x) + epsilon) * scale, over the axes from `axis` on."},
    .fields = [](RmsNormOptions& op) -> Fields {
      return {{"x"},
              {"scale", OptionalOperand{&op.has_scale}},
              {"axis", &op.axis},
              {"epsilon", &op.epsilon}};
    },
    .plan = PlanRmsNorm,
    .trace_rows = TraceTrailing,
};

constinit const OpDefinition<GroupNormOptions> GroupNormOptions::kDefinition = {
    .name = {"group_norm",
             "A layer norm over each group of the channels of [batch, channels, ...], with a scale "
             "and a bias for each channel. With `groups` 0, each channel is a group."},
    .fields = [](GroupNormOptions& op) -> Fields {
      return {{"x"},
              {"scale", OptionalOperand{&op.has_scale}},
              {"bias", OptionalOperand{&op.has_bias}},
              {"groups", &op.groups, kRequired},
              {"epsilon", &op.epsilon}};
    },
    .plan = PlanGroupNorm,
    .trace_rows = [](const GroupNormOptions&,
                     RowTracer& rows) { return rows.axis() == 0 && rows.InPlace(); },
};

constinit const OpDefinition<LpNormOptions> LpNormOptions::kDefinition = {
    .name = {"lp_norm",
             "x / max(norm, epsilon) along an axis, where p is 1 or 2. Zeros stay zeros."},
    .fields = [](LpNormOptions& op) -> Fields {
      return {{"x"}, {"axis", &op.axis}, {"p", &op.p}, {"epsilon", &op.epsilon}};
    },
    .plan = PlanLpNorm,
    .trace_rows = [](const LpNormOptions& op,
                     RowTracer& rows) { return !rows.IsAxis(op.axis) && rows.InPlace(); },
    .preferred_layout = LikeFirstOperand,
};

}  // namespace tilewire
