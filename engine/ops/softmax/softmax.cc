#include "tilewire/engine/ops/softmax.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

#include "tilewire/engine/kernels/unary_functions.h"
#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/row_reader.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Each element takes a comparison, a subtraction, an exponential, an addition and a division.
constexpr int64_t kSoftmaxOperations = 5;

class SoftmaxOperator final : public CellOperator {
 public:
  SoftmaxOperator(bool takes_log, const TensorSpec& x, const Dims& order, const ResultSpec& result,
                  const Cpu& cpu)
      : CellOperator(takes_log ? "log_softmax" : "softmax", {&result, 1},
                     kSoftmaxOperations * x.view.size()),
        takes_log_(takes_log),
        elements_(&KernelsFor(cpu.isa).elements),
        kernels_(&RowKernelsFor(x.dtype, cpu.isa)),
        x_(Permuted(x, order), ArithmeticType(x.dtype), cpu.isa, scratch_layout()),
        y_(Permuted(result.tensor, order), ArithmeticType(x.dtype), x_.capacity(), cpu.isa,
           scratch_layout()),
        rows_(scratch_layout().Add(sizeof(Row), x_.max_rows())) {
    Schedule(x_.bands(), info().operations, cpu);
  }

 private:
  struct Row {
    double peak = -std::numeric_limits<double>::infinity();
    double sum = 0;
    double peaks = 0;  // How many elements equal the peak, if the sum leaves them out.
  };

  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, x_.bands(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Band band(x_, piece, run.operands[0].data, scratch, *run.context);
      return ComputeBand(band, run.results[0], scratch);
    });
  }

  absl::Status ComputeBand(RowReader::Band& band, std::byte* result, std::byte* scratch) const {
    Row* const rows = As<Row>(scratch + rows_);
    std::fill_n(rows, band.rows(), Row{});
    TW_RETURN_IF_ERROR(band.Scan([&](const RowReader::Chunk& x) {
      for (int64_t r = 0; r < band.rows(); ++r) {
        rows[r].peak = std::max(rows[r].peak, kernels_->max(x.row(r), x.length));
      }
    }));
    return takes_log_ ? WriteLogs(band, rows, result, scratch)
                      : WriteShares(band, rows, result, scratch);
  }

  absl::Status WriteShares(RowReader::Band& band, Row* rows, std::byte* result,
                           std::byte* scratch) const {
    TW_RETURN_IF_ERROR(band.Scan([&](const RowReader::Chunk& x) {
      std::byte* const y = y_.Target(result, x.cell, scratch);
      for (int64_t r = 0; r < band.rows(); ++r) {
        rows[r].sum +=
            kernels_->exponentiate(x.row(r), x.length, rows[r].peak, y + r * x.row_bytes);
      }
    }));
    return band.Scan([&](const RowReader::Chunk& x) {
      std::byte* y = y_.Target(result, x.cell, scratch);
      for (int64_t r = 0; r < band.rows(); ++r, y += x.row_bytes) {
        if (!band.whole()) kernels_->exponentiate(x.row(r), x.length, rows[r].peak, y);
        kernels_->divide(y, x.length, rows[r].sum);
      }
      y_.Commit(result, x.cell, scratch);
    });
  }

  // The peak's own 1 stays out of the sum, so that a logarithm near 0 keeps its digits.
  absl::Status WriteLogs(RowReader::Band& band, Row* rows, std::byte* result,
                         std::byte* scratch) const {
    TW_RETURN_IF_ERROR(band.Scan([&](const RowReader::Chunk& x) {
      for (int64_t r = 0; r < band.rows(); ++r) {
        rows[r].sum +=
            kernels_->exponentiate_others(x.row(r), x.length, rows[r].peak, rows[r].peaks);
      }
    }));
    return band.Scan([&](const RowReader::Chunk& x) {
      std::byte* y = y_.Target(result, x.cell, scratch);
      for (int64_t r = 0; r < band.rows(); ++r, y += x.row_bytes) {
        const double log = Log1p(rows[r].sum + (rows[r].peaks - 1));
        kernels_->standardize(x.row(r), x.length, rows[r].peak, log, 1, nullptr, nullptr, y);
      }
      y_.Commit(result, x.cell, scratch);
    });
  }

  double Log1p(double x) const {
    elements_->unary(UnaryFunction::kLog1p, DType::kFloat64, AsBytes(&x),
                     reinterpret_cast<std::byte*>(&x), 1);
    return x;
  }

  bool takes_log_;
  const ElementKernels* elements_;
  const RowKernels* kernels_;
  RowReader x_;
  CellIo y_;
  int64_t rows_;  // The offset of the rows' statistics in a worker's scratch.
};

template <typename Options>
OperatorOr PlanAlongAxis(Specs operands, const Options& options, const ResultLayout& layout,
                         const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHoldsFloats("x", x));
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, x.rank()));
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, x.shape(), layout));
  return std::make_unique<SoftmaxOperator>(std::is_same_v<Options, LogSoftmaxOptions>, x,
                                           OrderEndingIn(x.view, axis), result, cpu);
}

template <typename Options>
constexpr OpDefinition<Options> Define(OpName name) {
  return {
      .name = name,
      .fields = [](Options& op) -> Fields { return {{"x"}, {"axis", &op.axis}}; },
      .plan = PlanAlongAxis<Options>,
      .trace_rows = [](const Options& op,
                       RowTracer& rows) { return !rows.IsAxis(op.axis) && rows.InPlace(); },
  };
}

}  // namespace

OperatorOr PlanSoftmax(absl::Span<const TensorSpec> operands, const SoftmaxOptions& options,
                       const ResultLayout& layout, const Cpu& cpu) {
  return PlanAlongAxis(operands, options, layout, cpu);
}

constinit const OpDefinition<SoftmaxOptions> SoftmaxOptions::kDefinition =
    Define<SoftmaxOptions>({"softmax", "exp(x) / sum(exp(x)) along an axis."});

constinit const OpDefinition<LogSoftmaxOptions> LogSoftmaxOptions::kDefinition =
    Define<LogSoftmaxOptions>({"log_softmax", "x - log(sum(exp(x))) along an axis."});

}  // namespace tilewire
