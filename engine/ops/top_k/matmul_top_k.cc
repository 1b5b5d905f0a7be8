// Each worker keeps its own candidates for every row, from the blocks that it computes. They are
// merged at the end; the selector's order is total, so it does not matter who saw which block.
#include "tilewire/engine/ops/matmul_top_k.h"

#include <algorithm>
#include <utility>

#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/top_k/top_k_selector.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// How many of one worker's candidates each piece covers in the loops before and after the product.
constexpr int64_t kCandidatesInPiece = 4096;

class MatMulTopK final : public Operator {
 public:
  MatMulTopK(std::unique_ptr<const BlockwiseProduct> product, const TopKSelector& selector,
             ResultSpec values, ResultSpec indices)
      : product_(std::move(product)),
        selector_(selector),
        k_(values.tensor.shape().back()),
        rows_(values.tensor.view.size() / k_),
        worker_bytes_(RoundUp(rows_ * selector.state_bytes(), kAlignment)),
        info_(product_->info()) {
    ScratchLayout scratch;
    scratch.Add(info_.scratch_bytes);
    states_offset_ = scratch.Add(worker_bytes_, info_.threads);
    info_.scratch_bytes = scratch.bytes();
    info_.adds_in_place = false;
    info_.results = {std::move(values), std::move(indices)};
  }

  const OperatorInfo& info() const override { return info_; }

  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override {
    const auto state = [&](int worker, int64_t row) {
      return context.scratch.data() + states_offset_ + worker * worker_bytes_ +
             row * selector_.state_bytes();
    };
    const auto reset = [&](int64_t row) {
      for (int worker = 0; worker < info_.threads; ++worker) selector_.Reset(state(worker, row));
    };
    const auto offer = [&](int worker, const ProductBlock& block) {
      for (int64_t row = 0; row < block.rows; ++row) {
        selector_.Offer(state(worker, block.row + row), block.values + row * block.stride,
                        block.columns, block.column);
      }
    };
    const auto finish = [&](int64_t row) {
      for (int worker = 1; worker < info_.threads; ++worker) {
        selector_.Merge(state(0, row), state(worker, row));
      }
      selector_.Finish(state(0, row), results[0] + BytesOf(info_.results[0].tensor.dtype, row * k_),
                       reinterpret_cast<int64_t*>(results[1]) + row * k_);
    };
    TW_RETURN_IF_ERROR(ForEachRow(context, reset));
    TW_RETURN_IF_ERROR(product_->RunInto(operands, offer, context));
    return ForEachRow(context, finish);
  }

 private:
  absl::Status ForEachRow(const Context& context, absl::FunctionRef<void(int64_t)> body) const {
    const int64_t span = CeilDiv(kCandidatesInPiece, k_);
    const auto run_piece = [&](int64_t piece, int /*worker*/) {
      const int64_t end = std::min((piece + 1) * span, rows_);
      for (int64_t row = piece * span; row < end; ++row) body(row);
      return absl::OkStatus();
    };
    return ParallelFor(context, CeilDiv(rows_, span), info_.threads, Math::kStrict, run_piece);
  }

  std::unique_ptr<const BlockwiseProduct> product_;
  TopKSelector selector_;
  int64_t k_;
  int64_t rows_;
  int64_t worker_bytes_;
  int64_t states_offset_;
  OperatorInfo info_;
};

}  // namespace

OperatorOr PlanMatMulTopK(absl::Span<const TensorSpec> operands, const MatMulOptions& product,
                          const TopKOptions& top_k, const Cpu& cpu) {
  TW_ASSIGN_OR_RETURN(auto planned,
                      MatMulOptions::kDefinition.plan_blockwise(operands, product, cpu));
  return PlanTopKOfProduct(std::move(planned), top_k, cpu);
}

OperatorOr PlanTopKOfProduct(std::unique_ptr<const BlockwiseProduct> product,
                             const TopKOptions& top_k, const Cpu& cpu) {
  const TensorSpec& scores = product->info().results[0].tensor;
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(top_k.axis, scores.rank()));
  if (axis != scores.rank() - 1) {
    return Invalid("axis ", top_k.axis, " of ", ToString(scores.shape()), " is not the columns");
  }
  const int64_t columns = scores.shape().back();
  if (top_k.k < 1 || top_k.k > columns) return Invalid("k is ", top_k.k, ", not 1 to ", columns);
  const TopKSelector selector(scores.dtype, top_k.k, top_k.smallest, cpu.isa);
  if (selector.state_bytes() > BytesOf(scores.dtype, columns) / product->info().threads) {
    return Invalid("k is ", top_k.k, ", too large a part of the ", columns, " columns");
  }

  Dims shape = scores.shape();
  shape.back() = top_k.k;
  TW_ASSIGN_OR_RETURN(ResultSpec values, LayOut(scores.dtype, shape, RowMajorLayout{}));
  TW_ASSIGN_OR_RETURN(ResultSpec indices, LayOut(DType::kInt64, shape, RowMajorLayout{}));
  return std::make_unique<MatMulTopK>(std::move(product), selector, std::move(values),
                                      std::move(indices));
}

}  // namespace tilewire
