#include "tilewire/engine/ops/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tilewire/engine/ops/attention/attention_operator.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

absl::Status CheckTypes(Specs operands, const AttentionOptions& options) {
  std::vector<const char*> names = {"q", "k", "v"};
  if (options.has_mask) names.push_back("mask");
  if (options.has_bias) names.push_back("bias");
  TW_RETURN_IF_ERROR(CheckOperands(operands, names));
  for (size_t i = 0; i < names.size(); ++i) {
    const TensorSpec& operand = operands[i];
    if (i == 3 && options.has_mask) {
      TW_RETURN_IF_ERROR(CheckHolds("mask", operand, DType::kBool));
    } else if (ArithmeticType(operand.dtype) != DType::kFloat32) {
      return Invalid(names[i], " is ", Name(operand.dtype),
                     " but must be float32, float16 or bfloat16");
    }
    if (i < 3 && operand.rank() < 2) {
      return Invalid(names[i], " is ", ToString(operand.shape()), ", but needs at least two axes");
    }
  }
  return absl::OkStatus();
}

DimSpan LeadingAxes(const TensorSpec& spec) { return DimSpan(spec.shape()).first(spec.rank() - 2); }

Dims Matrices(Dims leading, int64_t rows, int64_t columns) {
  leading.insert(leading.end(), {rows, columns});
  return leading;
}

absl::StatusOr<AttentionProblem> ResolveShapes(Specs operands, const AttentionOptions& options) {
  const TensorSpec& q = operands[0];
  const TensorSpec& k = operands[1];
  const TensorSpec& v = operands[2];
  const auto mismatch = [&](const char* cause) {
    return Invalid("q is ", ToString(q.shape()), ", k is ", ToString(k.shape()), " and v is ",
                   ToString(v.shape()), "; ", cause);
  };
  const int64_t queries = q.shape().end()[-2];
  const int64_t keys = k.shape().end()[-2];
  const int64_t depth = q.shape().back();
  if (k.shape().back() != depth) return mismatch("q and k must have one depth");
  if (v.shape().end()[-2] != keys) return mismatch("k and v must have one length");

  AttentionProblem problem;
  absl::StatusOr<Dims> leading = BroadcastShapes(LeadingAxes(k), LeadingAxes(v));
  if (leading.ok() && !leading->empty() && q.rank() > 2) {
    const int64_t heads = LeadingAxes(q).back();
    int64_t& key_heads = leading->back();
    if (key_heads > 0 && heads > key_heads && heads % key_heads == 0) {
      problem.group = heads / std::exchange(key_heads, heads);
    }
  }
  if (leading.ok()) leading = BroadcastShapes(LeadingAxes(q), *leading);
  if (!leading.ok()) return mismatch("their leading axes neither broadcast nor group the heads");
  Dims key_leading = *leading;
  if (problem.group > 1) key_leading.back() /= problem.group;

  TW_ASSIGN_OR_RETURN(problem.q, Broadcast("q", q, Matrices(*leading, queries, depth)));
  TW_ASSIGN_OR_RETURN(problem.k, Broadcast("k", k, Matrices(key_leading, keys, depth)));
  TW_ASSIGN_OR_RETURN(problem.v, Broadcast("v", v, Matrices(key_leading, keys, v.shape().back())));
  const Dims scores = Matrices(*leading, queries, keys);
  if (options.has_mask) {
    TW_ASSIGN_OR_RETURN(problem.mask, Broadcast("mask", operands[3], scores));
  }
  if (options.has_bias) {
    TW_ASSIGN_OR_RETURN(problem.bias, Broadcast("bias", operands.back(), scores));
  }
  return problem;
}

bool TraceRows(const AttentionOptions& options, RowTracer& rows) {
  if (rows.axis() < rows.rank() - 2) return rows.BroadcastAll();
  if (rows.IsAxis(-1) || options.causal) return false;
  for (int term = 3; term < rows.operand_count(); ++term) rows.Broadcast(term);
  return rows.Along(0, rows.RankOf(0) - 2);
}

// A key counts for nothing if it comes after every query that is needed, or if it is hidden.
void TracePositions(const AttentionOptions& options, PositionTracer& positions) {
  constexpr int kFirstTerm = 3;
  const LengthOption& offset = options.causal_offset;
  const bool looks_back = options.causal && offset.formula.empty() && offset.value <= 0;
  const int bias = positions.operand_count() - 1;
  if (looks_back && positions.Holds(0, -2)) {
    positions.Gives(-2);
    positions.Reads(0, -2);
    for (int term = kFirstTerm; term <= bias; ++term) positions.Reads(term, -2);
  } else if (options.has_mask && options.mask_value <= kHidingScore &&
             positions.Holds(kFirstTerm, -1)) {
    positions.HidesBy(kFirstTerm, -1, Hiding::kFalseKey);
  } else if (options.has_bias && positions.Holds(bias, -1)) {
    positions.HidesBy(bias, -1, Hiding::kLowScore);
  } else {
    return;
  }
  positions.Reads(1, -2);
  positions.Reads(2, -2);
  for (int term = kFirstTerm; term <= bias; ++term) positions.Reads(term, -1);
}

// Heads that were cut out of the rows of one matrix go back into rows.
ResultLayout PreferredLayout(const AttentionOptions& /*options*/, Specs operands) {
  const auto is_higher = [&](const TensorSpec& spec) { return spec.rank() > operands[0].rank(); };
  return std::ranges::any_of(operands, is_higher) ? ResultLayout() : OrderedLike(operands[0]);
}

}  // namespace

OperatorOr PlanAttention(absl::Span<const TensorSpec> operands, const AttentionOptions& options,
                         const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckTypes(operands, options));
  TW_ASSIGN_OR_RETURN(AttentionProblem problem, ResolveShapes(operands, options));
  const auto depth = static_cast<double>(std::max<int64_t>(problem.q.shape().back(), 1));
  problem.scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(depth)));
  problem.softcap = static_cast<float>(options.softcap);
  problem.mask_value = static_cast<float>(options.mask_value);
  problem.unattended = options.zero_masked_rows ? 0 : std::numeric_limits<float>::quiet_NaN();
  if (!std::isfinite(problem.scale))
    return Invalid("scale is ", problem.scale, " but must be finite");
  if (!std::isfinite(problem.softcap) || problem.softcap < 0) {
    return Invalid("softcap is ", options.softcap, " but must be finite and not negative");
  }
  TW_ASSIGN_OR_RETURN(const int64_t offset, NumberOf("causal_offset", options.causal_offset));
  if (offset != 0 && !options.causal) return Invalid("causal_offset is set, but causal is not");
  if (options.causal) problem.horizon = offset;

  Dims shape = problem.q.shape();
  shape.back() = problem.v.shape().back();
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(problem.q.dtype, shape, layout));
  return PlanAttentionProblem(problem, result, cpu);
}

constinit const OpDefinition<AttentionOptions> AttentionOptions::kDefinition = {
    .name = {"attention",
             "softmax(q @ k.T * scale) @ v, with masks and grouped heads: see "
             "[Attention](programs.md#attention)."},
    .fields = [](AttentionOptions& op) -> Fields {
      return {{"q"},
              {"k"},
              {"v"},
              {"mask", OptionalOperand{&op.has_mask}},
              {"bias", OptionalOperand{&op.has_bias}},
              {"scale", &op.scale},
              {"causal", &op.causal},
              {"causal_offset", &op.causal_offset},
              {"mask_value", &op.mask_value},
              {"softcap", &op.softcap},
              {"zero_masked_rows", &op.zero_masked_rows}};
    },
    .plan = PlanAttention,
    // It holds about as many readers as two other operators.
    .phases = [](const AttentionOptions&, int) { return int64_t{1}; },
    .trace_rows = TraceRows,
    .trace_positions = TracePositions,
    .preferred_layout = PreferredLayout,
};

}  // namespace tilewire
