#include "tilewire/engine/program/joins.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <numeric>
#include <utility>

#include "tilewire/engine/gemm/partition.h"
#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/runtime/buffer.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Parts that are too small for several threads run side by side instead.
class JoinOperator final : public BlockwiseProduct {
 public:
  struct Part {
    std::unique_ptr<const Operator> op;
    size_t first_operand;
    size_t operand_count;
    int64_t start;  // Where the part lies on the joined axis.
  };

  JoinOperator(std::vector<Part> parts, const ResultSpec& result, const Cpu& cpu)
      : parts_(std::move(parts)), info_{.results = {result}} {
    const auto is_small = [](const Part& part) { return part.op->info().threads == 1; };
    small_count_ = std::ranges::stable_partition(parts_, is_small).begin() - parts_.begin();
    int64_t most = -1;
    double small_work = 0;
    for (const Part& part : parts_) {
      const OperatorInfo& own = part.op->info();
      if (own.operations > most) info_.algorithm = own.algorithm;
      most = std::max(most, own.operations);
      info_.operations += std::min(own.operations, INT64_MAX - info_.operations);
      info_.threads = std::max(info_.threads, own.threads);
      info_.scratch_bytes = std::max(info_.scratch_bytes, own.scratch_bytes);
      info_.mixes_rows = info_.mixes_rows || own.mixes_rows;
      if (!is_small(part)) continue;
      small_bytes_ = std::max(small_bytes_, RoundUp(own.scratch_bytes, kAlignment));
      small_work += static_cast<double>(own.operations) / 2 +
                    16 * static_cast<double>(own.results[0].tensor.view.size());
    }
    small_workers_ =
        static_cast<int>(std::min<int64_t>(WorkersFor(small_work, cpu.threads), small_count_));
    info_.threads = std::max(info_.threads, small_workers_);
    info_.scratch_bytes = std::max(info_.scratch_bytes, small_workers_ * small_bytes_);
  }

  const OperatorInfo& info() const override { return info_; }

  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override {
    return ForEachPart(context, [&](const Part& part, const Context& own, int /*worker*/) {
      return part.op->Run(operands.subspan(part.first_operand, part.operand_count), results, own);
    });
  }

  // Only PlanJoinOfProducts lets a caller reach this, and its parts are all products.
  absl::Status RunInto(absl::Span<const Operand> operands, Consumer consumer,
                       const Context& context) const override {
    return ForEachPart(context, [&](const Part& part, const Context& own, int first_worker) {
      const auto place = [&](int worker, ProductBlock block) {
        block.column += part.start;
        consumer(first_worker + worker, block);
      };
      return static_cast<const BlockwiseProduct&>(*part.op).RunInto(
          operands.subspan(part.first_operand, part.operand_count), place, own);
    });
  }

 private:
  using PartRunner = absl::FunctionRef<absl::Status(const Part&, const Context&, int first_worker)>;

  absl::Status ForEachPart(const Context& context, PartRunner run) const {
    for (const Part& part : absl::MakeConstSpan(parts_).subspan(small_count_)) {
      TW_RETURN_IF_ERROR(run(part, context, 0));
    }
    const auto run_small = [&](int64_t index, int worker) {
      const Context own = {.scratch = context.scratch.subspan(worker * small_bytes_, small_bytes_),
                           .cancellation = context.cancellation};
      return run(parts_[index], own, worker);
    };
    return ParallelFor(context, small_count_, small_workers_, Math::kStrict, run_small);
  }

  std::vector<Part> parts_;  // The small parts come first.
  int64_t small_count_;
  int64_t small_bytes_ = 0;
  int small_workers_;
  OperatorInfo info_;
};

using PartPlanner = absl::FunctionRef<OperatorOr(const BoundOp& part, Interval place)>;

absl::StatusOr<std::vector<JoinOperator::Part>> PlanParts(const BoundOp& join, PartPlanner plan) {
  std::vector<JoinOperator::Part> parts;
  size_t operand = 0;
  int64_t start = 0;
  for (size_t i = 0; i < join.parts.size(); ++i) {
    const BoundOp& part = join.parts[i];
    TW_ASSIGN_OR_RETURN(auto planned, plan(part, {start, start + join.part_lengths[i]}));
    parts.push_back({std::move(planned), operand, part.operands.size(), start});
    operand += part.operands.size();
    start += join.part_lengths[i];
  }
  return parts;
}

absl::Status CheckFits(const Operator& part, DType dtype, const Dims& shape) {
  const TensorSpec& given = part.info().results[0].tensor;
  if (given.dtype == dtype && given.shape() == shape) return absl::OkStatus();
  return Invalid("a part does not fit its place");
}

}  // namespace

std::optional<int> JoinAxis(const Op& op, int rank) {
  return Ask(op, [&](const auto& definition, const auto& options) -> std::optional<int> {
    if (definition.join_axis == nullptr) return std::nullopt;
    return FromFront(definition.join_axis(options), rank);
  });
}

BoundOp CopyOf(const BoundOp& whole, int operand) {
  return {.op = &CopyOp(), .operands = {whole.operands[operand]}, .specs = {whole.specs[operand]}};
}

bool IsCopy(const BoundOp& bound) { return bound.op == &CopyOp(); }

BoundOp WithParts(const BoundOp& join, int axis) {
  BoundOp spelled = join;
  for (int operand = 0; join.parts.empty() && operand < std::ssize(join.specs); ++operand) {
    spelled.parts.push_back(CopyOf(join, operand));
    spelled.part_lengths.push_back(join.specs[operand].shape()[axis]);
  }
  return spelled;
}

std::optional<BoundOp> Join(std::vector<BoundOp> parts, Dims lengths, int axis) {
  BoundOp join{.changed_op = std::make_shared<Op>(ConcatOptions{axis})};
  join.op = join.changed_op.get();
  for (const BoundOp& part : parts) {
    if (std::ssize(part.operands) > kMaxPartOperands || std::ssize(parts) > kMaxJoinedParts) {
      return std::nullopt;
    }
    join.operands.insert(join.operands.end(), part.operands.begin(), part.operands.end());
    join.specs.insert(join.specs.end(), part.specs.begin(), part.specs.end());
  }
  join.parts = std::move(parts);
  join.part_lengths = std::move(lengths);
  return join;
}

OperatorOr PlanJoin(const BoundOp& join, const ResultSpec& result, const Cpu& cpu) {
  const TensorSpec& whole = result.tensor;
  if (!whole.view.is_strided() || result.tile_padding) return Invalid("the result is in tiles");
  const int axis = JoinAxis(*join.op, whole.rank()).value();
  const auto plan = [&](const BoundOp& part, Interval place) -> OperatorOr {
    std::vector<Range> ranges(axis + 1);
    ranges[axis] = {place.begin, place.end};
    TW_ASSIGN_OR_RETURN(const View view, whole.view.Slice(ranges));
    const ResultLayout layout = StridedLayout{view.strides(), view.offset()};
    if (!AcceptsLayout(*part.op, layout)) return Invalid("a part cannot be written in its place");
    TW_ASSIGN_OR_RETURN(auto planned, PlanOp(*part.op, part.specs, layout, cpu));
    TW_RETURN_IF_ERROR(CheckFits(*planned, whole.dtype, view.shape()));
    if (planned->info().results.size() > 1) return Invalid("a part has further results");
    return planned;
  };
  TW_ASSIGN_OR_RETURN(auto parts, PlanParts(join, plan));
  return std::make_unique<JoinOperator>(std::move(parts), result, cpu);
}

BlockwiseProductOr PlanJoinOfProducts(const BoundOp& join, const Cpu& cpu) {
  const auto plan = [&](const BoundOp& part, Interval /*place*/) -> OperatorOr {
    return PlanBlockwiseOp(*part.op, part.specs, cpu);
  };
  TW_ASSIGN_OR_RETURN(auto parts, PlanParts(join, plan));
  const TensorSpec& first = parts[0].op->info().results[0].tensor;
  if (JoinAxis(*join.op, first.rank()) != first.rank() - 1) {
    return Invalid("the products are not joined by columns");
  }
  Dims shape = first.shape();
  shape.back() = std::reduce(join.part_lengths.begin(), join.part_lengths.end());
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(first.dtype, shape, RowMajorLayout{}));
  return std::make_unique<JoinOperator>(std::move(parts), result, cpu);
}

}  // namespace tilewire
