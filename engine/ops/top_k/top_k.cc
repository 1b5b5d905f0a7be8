#include "tilewire/engine/ops/top_k.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/row_reader.h"
#include "tilewire/engine/ops/matmul_top_k.h"
#include "tilewire/engine/ops/top_k/top_k_selector.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The values and the indices.
using TopKResults = std::array<ResultSpec, 2>;

// The comparisons that a heap of k makes at worst.
int64_t Comparisons(const TensorSpec& x, int64_t k) {
  return x.view.size() * std::bit_width(static_cast<uint64_t>(k));
}

class TopKOperator final : public CellOperator {
 public:
  TopKOperator(const TensorSpec& x, const Dims& order, const TopKOptions& options,
               const TopKResults& results, const Cpu& cpu)
      : CellOperator("top_k", results, Comparisons(x, options.k)),
        type_(ArithmeticType(x.dtype)),
        k_(options.k),
        batch_(std::clamp<int64_t>(k_, 1, RowReader::kChunkLength)),
        selector_(type_, k_, options.smallest, cpu.isa),
        x_(Permuted(x, order), type_, cpu.isa, scratch_layout(), RowReader::kChunkLength / batch_),
        values_(Permuted(results[0].tensor, order), type_, x_.max_rows() * batch_, cpu.isa,
                scratch_layout()),
        indices_(Permuted(results[1].tensor, order), DType::kInt64, x_.max_rows() * batch_, cpu.isa,
                 scratch_layout()),
        bands_(k_ == 0 ? 0 : x_.bands()),
        states_(scratch_layout().Add(selector_.state_bytes(), bands_ == 0 ? 0 : x_.max_rows())) {
    Schedule(bands_, info().operations, cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, bands_, [&](int64_t piece, std::byte* scratch) {
      RowReader::Band band(x_, piece, run.operands[0].data, scratch, *run.context);
      for (int64_t r = 0; r < band.rows(); ++r) selector_.Reset(StateOf(r, scratch));
      TW_RETURN_IF_ERROR(band.Scan([&](const RowReader::Chunk& x) {
        for (int64_t r = 0; r < band.rows(); ++r) {
          selector_.Offer(StateOf(r, scratch), x.row(r), x.length, x.cell.begin.back());
        }
      }));
      return Store(run, band, scratch);
    });
  }

  std::byte* StateOf(int64_t row, std::byte* scratch) const {
    return scratch + states_ + row * selector_.state_bytes();
  }

  // Stores the results from the worst to the best, so that a large k can be cancelled between
  // batches.
  absl::Status Store(const Arguments& run, const RowReader::Band& band, std::byte* scratch) const {
    Cell cell = band.cell();
    for (int64_t left = k_; left > 0; left -= batch_) {
      if (left < k_) TW_RETURN_IF_ERROR(run.context->CheckCancelled());
      const int64_t count = std::min(left, batch_);
      cell.begin.back() = left - count;
      cell.size.back() = count;
      std::byte* const values = values_.Target(run.results[0], cell, scratch);
      auto* const indices = As<int64_t>(indices_.Target(run.results[1], cell, scratch));
      for (int64_t r = 0; r < band.rows(); ++r) {
        selector_.TakeWorst(StateOf(r, scratch), count, values + BytesOf(type_, r * count),
                            indices + r * count);
      }
      values_.Commit(run.results[0], cell, scratch);
      indices_.Commit(run.results[1], cell, scratch);
    }
    return absl::OkStatus();
  }

  DType type_;
  int64_t k_;
  int64_t batch_;  // How many of a row's results are stored at a time.
  TopKSelector selector_;
  RowReader x_;
  CellIo values_;
  CellIo indices_;
  int64_t bands_;
  int64_t states_;  // The offset of the rows' selector states in a worker's scratch.
};

}  // namespace

OperatorOr PlanTopK(absl::Span<const TensorSpec> operands, const TopKOptions& options,
                    const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  if (!IsFloat(x.dtype) && !IsInteger(x.dtype)) {
    return Invalid("x is ", Name(x.dtype), " but must hold floats or integers");
  }
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, x.rank()));
  if (options.k < 0 || options.k > x.shape()[axis]) {
    return Invalid("k is ", options.k, " but axis ", axis, " of x ", ToString(x.shape()), " has ",
                   x.shape()[axis], " elements");
  }
  Dims shape = x.shape();
  shape[axis] = options.k;
  TopKResults results;
  TW_ASSIGN_OR_RETURN(results[0], LayOut(x.dtype, shape, layout));
  TW_ASSIGN_OR_RETURN(results[1], LayOut(DType::kInt64, shape, layout));
  return std::make_unique<TopKOperator>(x, OrderEndingIn(x.view, axis), options, results, cpu);
}

constinit const OpDefinition<TopKOptions> TopKOptions::kDefinition = {
    .name = {"top_k",
             "The k largest elements along an axis, sorted, with ties to the lower index and NaN "
             "last, and their int64 indices."},
    .fields = [](TopKOptions& op) -> Fields {
      return {{"x"}, {"k", &op.k, kRequired}, {"axis", &op.axis}, {"smallest", &op.smallest}};
    },
    .results = {"values", "indices"},
    .plan = PlanTopK,
    .trace_rows = [](const TopKOptions& op,
                     RowTracer& rows) { return !rows.IsAxis(op.axis) && rows.InPlace(); },
    // A caller's layout would apply to the indices too.
    .accepts_layout = [](const ResultLayout&) { return false; },
    .plan_after_product = PlanTopKOfProduct,
    .name_after_product = "matmul_top_k",
};

}  // namespace tilewire
