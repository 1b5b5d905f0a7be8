// Finds each chunk's extreme, and searches the chunk for it only if it is the best so far.
#include "tilewire/engine/ops/reduce/reduce.h"

#include <array>
#include <cmath>
#include <memory>

#include "tilewire/engine/kernels/reduce_functions.h"
#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/row_reader.h"
#include "tilewire/engine/ops/reduce/reduced_rows.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr OpName kNames[] = {
    {"argmax", "The int64 index of the largest element along an axis. NaN counts as the largest."},
    {"argmin",
     "The int64 index of the smallest element along an axis. NaN counts as the smallest."},
};

bool IsNaN(const Scalar& value) { return std::isnan(ToDouble(value)); }

class ArgReduceOperator final : public CellOperator {
 public:
  // If the last of equals is wanted, the rows of x are reversed.
  ArgReduceOperator(const ArgReduceOptions& options, const ReducedRows& rows, const Cpu& cpu)
      : CellOperator("arg_reduce", {&rows.result, 1}, rows.x.view.size()),
        kernels_(&KernelsFor(cpu.isa).reduce),
        smallest_(options.function == ArgReduceOptions::Function::kArgMin),
        reversed_(options.last),
        type_(ArithmeticType(rows.x.dtype)),
        x_(rows.x, type_, cpu.isa, scratch_layout()),
        y_(rows.y, DType::kInt64, x_.max_rows(), cpu.isa, scratch_layout()),
        extremes_(scratch_layout().Add(sizeof(Scalar), x_.max_rows())) {
    Schedule(x_.bands(), rows.x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, x_.bands(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Band band(x_, piece, run.operands[0].data, scratch, *run.context);
      const Cell cell = band.cell();
      auto* const indices = As<int64_t>(y_.Target(run.results[0], cell, scratch));
      auto* const extremes = As<Scalar>(scratch + extremes_);
      TW_RETURN_IF_ERROR(band.Scan([&](const RowReader::Chunk& x) {
        for (int64_t r = 0; r < band.rows(); ++r) Consider(x, r, extremes + r, indices[r]);
      }));
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  // Takes the extreme of one row of the chunk, if it beats that of the earlier chunks.
  void Consider(const RowReader::Chunk& x, int64_t row, Scalar* best, int64_t& index) const {
    alignas(double) std::array<std::byte, sizeof(double)> bits;
    kernels_->reduce_row(smallest_ ? ReduceFunction::kMin : ReduceFunction::kMax, type_, x.row(row),
                         x.length, false, bits.data());
    const Scalar extreme = DecodeScalar(bits.data(), type_);
    int64_t found = x.cell.begin.back();
    if (found > 0 && (IsNaN(*best) || (smallest_ ? extreme >= *best : extreme <= *best))) return;
    std::construct_at(best, extreme);
    if (IsNaN(extreme)) {
      for (const auto* at = x.row(row); !IsNaN(DecodeScalar(at, type_)); at += SizeOf(type_))
        ++found;
    } else {
      found += kernels_->find_reaching(type_, x.row(row), x.length, bits.data(), smallest_);
    }
    index = reversed_ ? x_.length() - 1 - found : found;
  }

  const ReduceKernels* kernels_;
  bool smallest_;
  bool reversed_;
  DType type_;
  RowReader x_;
  CellIo y_;
  int64_t extremes_;  // The offset of the rows' extremes so far in a worker's scratch.
};

}  // namespace

OperatorOr PlanArgReduce(absl::Span<const TensorSpec> operands, const ArgReduceOptions& options,
                         const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  TensorSpec x = operands[0];
  TW_RETURN_IF_ERROR(CheckHoldsNumbers("x", x));
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, x.rank()));
  if (x.shape()[axis] == 0) return Invalid("axis ", axis, " of ", ToString(x.shape()), " is empty");
  if (options.last) {
    TW_ASSIGN_OR_RETURN(x.view, x.view.Flip({axis}));
  }
  TW_ASSIGN_OR_RETURN(const ReducedRows rows,
                      ArrangeRows(x, *ResolveReducedAxes({axis}, x.rank()), options.keep_axes,
                                  DType::kInt64, layout));
  return std::make_unique<ArgReduceOperator>(options, rows, cpu);
}

constinit const OpDefinition<ArgReduceOptions> ArgReduceOptions::kDefinition = {
    .family = kNames,
    .fields = [](ArgReduceOptions& op) -> Fields {
      return {
          {"x"}, {"axis", &op.axis, kRequired}, {"keep_axes", &op.keep_axes}, {"last", &op.last}};
    },
    .plan = PlanArgReduce,
    .trace_rows = [](const ArgReduceOptions& op,
                     RowTracer& rows) { return TraceReduction({op.axis}, op.keep_axes, rows); },
};

}  // namespace tilewire
