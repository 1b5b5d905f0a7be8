#include "tilewire/engine/ops/reduce/reduce.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "tilewire/engine/kernels/reduce_functions.h"
#include "tilewire/engine/ops/astype/astype.h"
#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/common/row_reader.h"
#include "tilewire/engine/ops/common/sequence.h"
#include "tilewire/engine/ops/reduce/reduced_rows.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

class ReduceOperator final : public CellOperator {
 public:
  // A mean is divided by `count`.
  ReduceOperator(ReduceFunction function, int64_t count, const ReducedRows& rows, const Cpu& cpu)
      : CellOperator("reduce", {&rows.result, 1}, rows.x.view.size()),
        kernels_(&KernelsFor(cpu.isa).reduce),
        function_(function),
        count_(count),
        type_(ArithmeticType(rows.x.dtype)),
        x_(rows.x, type_, cpu.isa, scratch_layout()),
        y_(rows.y, type_, x_.max_rows(), cpu.isa, scratch_layout()) {
    Schedule(x_.all_bands(), rows.x.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, x_.all_bands(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Band band(x_, piece, run.operands[0].data, scratch, *run.context);
      const Cell cell = band.cell();
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      const auto reduce = [&](const RowReader::Chunk& x) {
        for (int64_t r = 0; r < band.rows(); ++r) {
          kernels_->reduce_row(function_, type_, x.row(r), x.length, x.cell.begin.back() > 0,
                               y + BytesOf(type_, r));
        }
      };
      if (x_.length() == 0) reduce({.cell = cell});
      TW_RETURN_IF_ERROR(band.Scan(reduce));
      if (function_ == ReduceFunction::kMean) Divide(y, band.rows());
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  void Divide(std::byte* sums, int64_t rows) const {
    if (IsFloat(type_)) {
      const RowKernels& kernels = type_ == DType::kFloat64 ? kernels_->float64 : kernels_->float32;
      return kernels.divide(sums, rows, static_cast<double>(count_));
    }
    const auto divide = [&]<typename T>(T sum) {
      return static_cast<uint64_t>(sum / static_cast<T>(std::max<int64_t>(count_, 1)));
    };
    for (int64_t r = 0; r < rows; ++r, sums += SizeOf(type_)) {
      const uint64_t mean = std::visit(divide, DecodeScalar(sums, type_));
      std::memcpy(sums, &mean, SizeOf(type_));  // The low bytes come first.
    }
  }

  const ReduceKernels* kernels_;
  ReduceFunction function_;
  int64_t count_;
  DType type_;
  RowReader x_;
  CellIo y_;
};

bool Rounds(ReduceFunction function) {
  return function != ReduceFunction::kMax && function != ReduceFunction::kMin;
}

// The sum of narrow integers would wrap, so their mean is taken in int64.
OperatorOr PlanNarrowMean(const TensorSpec& x, const ReduceOptions& options,
                          const ResultLayout& layout, const Cpu& cpu) {
  Sequence sequence;
  TW_ASSIGN_OR_RETURN(const Sequence::Tensor wide, sequence.Add({{x, 0}}, [&](Specs given) {
    return PlanAsType(given, {DType::kInt64}, OrderedLike(x), cpu);
  }));
  TW_ASSIGN_OR_RETURN(const Sequence::Tensor mean, sequence.Add({wide}, [&](Specs given) {
    return PlanReduce(given, options, RowMajorLayout{}, cpu);
  }));
  return sequence.Finish("reduce", {mean},
                         [&](Specs given) { return PlanAsType(given, {x.dtype}, layout, cpu); });
}

int64_t Phases(const ReduceOptions& options, int rank) {
  constexpr int kUsualRank = 5;
  const int64_t axes = options.axes.empty() ? std::min(rank, kUsualRank) : std::ssize(options.axes);
  if (options.function == ReduceFunction::kMean) return std::max<int64_t>(axes - 1, 2);
  return Rounds(options.function) ? std::max<int64_t>(axes - 1, 0) : 0;
}

void TracePositions(const ReduceOptions& options, PositionTracer& positions) {
  if (options.function != ReduceFunction::kSum) return;
  for (const int64_t axis : options.axes) {
    if (!positions.Holds(0, static_cast<int>(axis))) continue;
    positions.HidesBy(0, static_cast<int>(axis), Hiding::kZeroTerm);
    return positions.Reads(0, static_cast<int>(axis));
  }
}

}  // namespace

// Sums and products take one axis at a time, from the last. An element's place in the order then
// follows from its index, and not from the length of any axis.
OperatorOr PlanReduce(absl::Span<const TensorSpec> operands, const ReduceOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHoldsNumbers("x", x));
  TW_ASSIGN_OR_RETURN(const ReducedAxes axes, ResolveReducedAxes(options.axes, x.rank()));
  if (options.function == ReduceFunction::kMean && IsInteger(x.dtype) && SizeOf(x.dtype) < 8) {
    return PlanNarrowMean(x, options, layout, cpu);
  }
  int64_t count = 1;
  for (const int64_t axis : axes.reduced) count *= x.shape()[axis];
  const auto plan_last = [&](Specs partial) -> OperatorOr {
    TW_ASSIGN_OR_RETURN(const ReducedRows rows,
                        ArrangeRows(partial[0], axes, options.keep_axes, x.dtype, layout));
    return std::make_unique<ReduceOperator>(options.function, count, rows, cpu);
  };
  if (axes.reduced.size() < 2 || count == 0 || !IsFloat(x.dtype) || !Rounds(options.function)) {
    return plan_last(operands);
  }

  Sequence sequence;
  Sequence::Tensor partial = {x, 0};
  for (auto axis = axes.reduced.rbegin(); axis + 1 != axes.reduced.rend(); ++axis) {
    if (x.shape()[*axis] == 1) continue;
    const auto plan_one = [&](Specs given) -> OperatorOr {
      TW_ASSIGN_OR_RETURN(const ReducedRows rows,
                          ArrangeRows(given[0], *ResolveReducedAxes({*axis}, x.rank()), true,
                                      ArithmeticType(x.dtype), OrderedLike(given[0])));
      return std::make_unique<ReduceOperator>(options.function, 1, rows, cpu);
    };
    TW_ASSIGN_OR_RETURN(partial, sequence.Add({partial}, plan_one));
  }
  return sequence.Finish("reduce", {partial}, plan_last);
}

constinit const OpDefinition<ReduceOptions> ReduceOptions::kDefinition = {
    .family = kReduceNames,
    .fields = [](ReduceOptions& op) -> Fields {
      return {{"x"}, {"axes", &op.axes}, {"keep_axes", &op.keep_axes}};
    },
    .plan = PlanReduce,
    .phases = Phases,
    .trace_rows = [](const ReduceOptions& op,
                     RowTracer& rows) { return TraceReduction(op.axes, op.keep_axes, rows); },
    .trace_positions = TracePositions,
};

}  // namespace tilewire
