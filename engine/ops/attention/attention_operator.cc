#include "tilewire/engine/ops/attention/attention_operator.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The tensor with its last two axes swapped.
TensorSpec Transposed(const TensorSpec& spec) {
  Dims order(spec.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-1], order.end()[-2]);
  return Permuted(spec, order);
}

// Some rows and columns of the one matrix that `head` lies in.
Cell MatrixCell(Cell head, Interval rows, Interval columns) {
  head.begin.end()[-2] = rows.begin;
  head.size.end()[-2] = rows.end - rows.begin;
  head.begin.back() = columns.begin;
  head.size.back() = columns.end - columns.begin;
  return head;
}

// Reads blocks of keys or of values. Floats with plain strides are read where they lie.
class KeyReader {
 public:
  KeyReader(const TensorSpec& spec, Isa isa, ScratchLayout& scratch)
      : view_(spec.view), depth_(spec.shape().back()) {
    if (spec.dtype == DType::kFloat32 && view_.is_strided()) return;
    io_.emplace(spec, DType::kFloat32, kAttentionKeys * depth_, isa, scratch);
  }

  StridedFloats Read(const std::byte* storage, const Cell& head, Interval keys,
                     std::byte* scratch) const {
    if (depth_ == 0) return {};
    const Cell cell = MatrixCell(head, keys, {0, depth_});
    if (io_.has_value()) return {As<float>(io_->Read(storage, cell, scratch)), depth_, 1};
    return {As<float>(storage) + OffsetOf(view_, cell), view_.strides().end()[-2],
            view_.strides().back()};
  }

 private:
  View view_;
  int64_t depth_;
  std::optional<CellIo> io_;
};

// Reads blocks of the mask or of the bias, if there is one.
class TermReader {
 public:
  TermReader(const std::optional<TensorSpec>& spec, int operand, Isa isa, ScratchLayout& scratch)
      : operand_(operand) {
    if (!spec.has_value()) return;
    per_query_ = !spec->view.is_strided() || spec->view.strides().end()[-2] != 0;
    io_.emplace(Transposed(*spec), IsFloat(spec->dtype) ? DType::kFloat32 : spec->dtype,
                kAttentionKeys * kAttentionQueries, isa, scratch);
  }

  ScoreTerm Read(absl::Span<const Operand> operands, const Cell& head, Interval keys,
                 Interval queries, std::byte* scratch) const {
    if (!io_.has_value()) return {};
    const Cell cell = MatrixCell(head, keys, per_query_ ? queries : Interval{0, 1});
    return {io_->Read(operands[operand_].data, cell, scratch), per_query_};
  }

 private:
  int operand_;
  bool per_query_ = false;
  std::optional<CellIo> io_;
};

int64_t OperationsOf(const AttentionProblem& problem, const View& result) {
  const int64_t depths = problem.q.shape().back() + result.shape().back();
  const int64_t queries = ElementCount(DimSpan(result.shape()).first(result.rank() - 1));
  return SaturatingProduct(SaturatingProduct(queries, problem.k.shape().end()[-2]), 2 * depths);
}

// A piece is a block of the queries of one head.
Grid GridOfQueries(Dims shape) {
  shape.back() = std::min<int64_t>(shape.back(), 1);
  shape.end()[-2] = CeilDiv(shape.end()[-2], kAttentionQueries);
  return {shape, 1};
}

class AttentionOperator final : public CellOperator {
 public:
  AttentionOperator(const AttentionProblem& problem, const ResultSpec& result, const Cpu& cpu)
      : CellOperator("attention", {&result, 1}, OperationsOf(problem, result.tensor.view)),
        kernels_(&KernelsFor(cpu.isa).attention),
        block_{
            .scale = problem.scale, .softcap = problem.softcap, .mask_value = problem.mask_value},
        group_(problem.group),
        horizon_(problem.horizon),
        unattended_(problem.unattended),
        queries_(problem.q.shape().end()[-2]),
        keys_(problem.k.shape().end()[-2]),
        depth_(problem.q.shape().back()),
        value_depth_(problem.v.shape().back()),
        grid_(GridOfQueries(result.tensor.shape())),
        q_(Transposed(problem.q), DType::kFloat32, depth_ * kAttentionQueries, cpu.isa,
           scratch_layout()),
        k_(problem.k, cpu.isa, scratch_layout()),
        v_(problem.v, cpu.isa, scratch_layout()),
        mask_(problem.mask, 3, cpu.isa, scratch_layout()),
        bias_(problem.bias, problem.mask.has_value() ? 4 : 3, cpu.isa, scratch_layout()),
        y_(Transposed(result.tensor), DType::kFloat32, value_depth_ * kAttentionQueries, cpu.isa,
           scratch_layout()),
        state_(scratch_layout().Add(kAttentionQueries * sizeof(float),
                                    3 + kAttentionKeys + depth_ + value_depth_)) {
    // A vector does as many operations as an element-wise op does elements.
    Schedule(grid_.cells(), info().operations / 16, cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell head = grid_[piece];
      const int64_t first = head.begin.end()[-2] * kAttentionQueries;
      const Interval queries = {first, std::min(first + kAttentionQueries, queries_)};
      const AttentionState state = StateIn(As<float>(scratch + state_), queries.end - first);
      const Cell cell = MatrixCell(head, {0, value_depth_}, queries);
      auto* const y = As<float>(y_.Target(run.results[0], cell, scratch));
      // Values are guarded only where the results show that some may not be finite.
      for (const bool guards_values : {false, true}) {
        TW_RETURN_IF_ERROR(Attend(run, head, queries, guards_values, state, scratch));
        if (kernels_->finish(state, unattended_, y)) break;
      }
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  AttentionState StateIn(float* memory, int64_t count) const {
    const auto take = [&](int64_t lines) {
      return std::exchange(memory, memory + lines * kAttentionQueries);
    };
    return {count,   depth_,  value_depth_, take(depth_), take(kAttentionKeys), take(value_depth_),
            take(1), take(1), take(1)};
  }

  absl::Status Attend(const Arguments& run, const Cell& head, Interval queries, bool guards_values,
                      const AttentionState& state, std::byte* scratch) const {
    const Cell q = MatrixCell(head, {0, depth_}, queries);
    kernels_->start(depth_ == 0 ? nullptr : As<float>(q_.Read(run.operands[0].data, q, scratch)),
                    state);
    Cell key_head = head;
    if (group_ > 1) key_head.begin.end()[-3] /= group_;

    KeyBlock block = block_;
    block.guards_values = guards_values;
    const int64_t seen = std::min(keys_, queries.end + horizon_);
    for (int64_t first = 0; first < seen; first += kAttentionKeys) {
      if (first > 0) TW_RETURN_IF_ERROR(run.context->CheckCancelled());
      const Interval keys = {first, std::min(first + kAttentionKeys, seen)};
      block.count = keys.end - first;
      block.keys = k_.Read(run.operands[1].data, key_head, keys, scratch);
      block.values = v_.Read(run.operands[2].data, key_head, keys, scratch);
      block.mask = mask_.Read(run.operands, head, keys, queries, scratch);
      block.bias = bias_.Read(run.operands, head, keys, queries, scratch);
      block.horizon = queries.begin + horizon_ - first;
      kernels_->attend(block, state);
    }
    return absl::OkStatus();
  }

  const AttentionKernels* kernels_;
  KeyBlock block_;  // What all blocks of keys have in common.
  int64_t group_;
  int64_t horizon_;
  float unattended_;
  int64_t queries_;
  int64_t keys_;
  int64_t depth_;
  int64_t value_depth_;
  Grid grid_;
  CellIo q_;
  KeyReader k_;
  KeyReader v_;
  TermReader mask_;
  TermReader bias_;
  CellIo y_;
  int64_t state_;  // The offset of the state in a worker's scratch.
};

}  // namespace

OperatorOr PlanAttentionProblem(const AttentionProblem& problem, const ResultSpec& result,
                                const Cpu& cpu) {
  return std::make_unique<AttentionOperator>(problem, result, cpu);
}

}  // namespace tilewire
