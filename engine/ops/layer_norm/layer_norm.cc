// A row's mean is found in two parts. The center is near it and has the type of x, so x - center is
// exact where the mean is large beside the spread. The shift is the mean of those differences.
#include "tilewire/engine/ops/layer_norm.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/row_reader.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Each element takes one operation for the mean, three for the variance and two to standardize.
constexpr int64_t kOperationsPerElement = 6;

// The scale or the bias, as one row.
struct AffineTerm {
  BinaryOperator op;
  TensorSpec row;
};

// The tensor with its axes from `axis` on made one.
absl::StatusOr<TensorSpec> Flatten(const TensorSpec& spec, int axis) {
  Dims shape(spec.shape().begin(), spec.shape().begin() + axis);
  shape.push_back(ElementCount(DimSpan(spec.shape()).subspan(axis)));
  TW_ASSIGN_OR_RETURN(View view, spec.view.Reshape(shape));
  return TensorSpec{spec.dtype, std::move(view)};
}

absl::StatusOr<TensorSpec> AsRow(const char* name, const TensorSpec& given, DimSpan shape,
                                 int axis) {
  TW_RETURN_IF_ERROR(CheckHoldsFloats(name, given));
  Dims normalized(shape.begin(), shape.end());
  std::fill_n(normalized.begin(), axis, 1);
  absl::StatusOr<View> view = given.view.Expand(normalized);
  if (!view.ok()) {
    return Invalid(name, " is ", ToString(given.shape()),
                   ", which does not broadcast to the normalized axes ",
                   ToString(shape.subspan(axis)));
  }
  return Flatten({given.dtype, *std::move(view)}, 0);
}

class LayerNormOperator final : public CellOperator {
 public:
  // `x` and `y` have their normalized axes flattened.
  LayerNormOperator(const TensorSpec& x, absl::Span<const AffineTerm> terms, const TensorSpec& y,
                    const ResultSpec& result, double epsilon, const Cpu& cpu)
      : CellOperator("layer_norm", {&result, 1},
                     (kOperationsPerElement + std::ssize(terms)) * x.view.size()),
        type_(ArithmeticType(x.dtype)),
        epsilon_(epsilon),
        kernels_(&RowKernelsFor(type_, cpu.isa)),
        elements_(&KernelsFor(cpu.isa).elements),
        x_(x, type_, cpu.isa, scratch_layout()),
        y_(y, type_, x_.capacity(), cpu.isa, scratch_layout()),
        rows_(scratch_layout().Add(sizeof(Row), x_.max_rows())) {
    const int64_t chunk = x_.capacity() / x_.max_rows();
    for (const AffineTerm& term : terms) {
      terms_.emplace_back(term.op, CellIo(term.row, type_, chunk, cpu.isa, scratch_layout()));
    }
    Schedule(x_.bands(), x.view.size(), cpu);
  }

 private:
  struct Row {
    // Sums are taken about the first element, so that a constant row has no rounding at all.
    double first = 0;
    double center = 0;
    Moments moments;  // The moments are taken about the center.
  };

  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, x_.bands(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Band band(x_, piece, run.operands[0].data, scratch, *run.context);
      const absl::Span<Row> rows(As<Row>(scratch + rows_), band.rows());
      TW_RETURN_IF_ERROR(Measure(band, rows));
      return band.Scan([&](const RowReader::Chunk& x) { Normalize(run, x, rows, scratch); });
    });
  }

  double Mean(double sum) const { return sum / static_cast<double>(x_.length()); }

  absl::Status Measure(RowReader::Band& band, absl::Span<Row> rows) const {
    std::ranges::fill(rows, Row{});
    TW_RETURN_IF_ERROR(band.Scan([&](const RowReader::Chunk& x) {
      for (int64_t r = 0; r < band.rows(); ++r) {
        if (x.cell.begin.back() == 0) rows[r].first = ToDouble(DecodeScalar(x.row(r), type_));
        rows[r].center += kernels_->sum(x.row(r), x.length, rows[r].first);
      }
    }));
    for (Row& row : rows) row.center = row.first + Mean(row.center);
    return band.Scan([&](const RowReader::Chunk& x) {
      for (int64_t r = 0; r < band.rows(); ++r) {
        const Moments moments = kernels_->moments(x.row(r), x.length, rows[r].center);
        rows[r].moments.sum += moments.sum;
        rows[r].moments.squares += moments.squares;
      }
    });
  }

  // The factor is finite even without an epsilon, so that a constant row gives 0.
  double Factor(double variance) const {
    const double largest = type_ == DType::kFloat64 ? std::numeric_limits<double>::max()
                                                    : std::numeric_limits<float>::max();
    return std::min(1 / std::sqrt(std::max(variance, 0.0) + epsilon_), largest);
  }

  void Normalize(const Arguments& run, const RowReader::Chunk& x, absl::Span<const Row> rows,
                 std::byte* scratch) const {
    std::byte* const y = y_.Target(run.results[0], x.cell, scratch);
    for (int64_t r = 0; r < std::ssize(rows); ++r) {
      const double shift = Mean(rows[r].moments.sum);
      const double factor = Factor(Mean(rows[r].moments.squares) - shift * shift);
      kernels_->standardize(x.row(r), x.length, rows[r].center, shift, factor, y + r * x.row_bytes);
    }
    const Cell stretch = {{x.cell.begin.back()}, {x.length}};
    for (size_t i = 0; i < terms_.size(); ++i) {
      const auto& [op, io] = terms_[i];
      const std::byte* const term = io.Read(run.operands[1 + i].data, stretch, scratch);
      for (int64_t r = 0; r < std::ssize(rows); ++r) {
        elements_->binary(op, type_, y + r * x.row_bytes, term, y + r * x.row_bytes, x.length);
      }
    }
    y_.Commit(run.results[0], x.cell, scratch);
  }

  DType type_;
  double epsilon_;
  const RowKernels* kernels_;
  const ElementKernels* elements_;
  RowReader x_;
  CellIo y_;
  int64_t rows_;  // The offset of the rows' statistics in a worker's scratch.
  std::vector<std::pair<BinaryOperator, CellIo>> terms_;
};

}  // namespace

OperatorOr PlanLayerNorm(absl::Span<const TensorSpec> operands, const LayerNormOptions& options,
                         const ResultLayout& layout, const Cpu& cpu) {
  std::vector<const char*> names = {"x"};
  if (options.has_scale) names.push_back("scale");
  if (options.has_bias) names.push_back("bias");
  TW_RETURN_IF_ERROR(CheckOperands(operands, names));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHoldsFloats("x", x));
  TW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, x.rank()));
  if (!std::isfinite(options.epsilon) || options.epsilon < 0) {
    return Invalid("epsilon is ", options.epsilon, " but must be finite and not negative");
  }

  std::vector<AffineTerm> terms;
  for (size_t i = 1; i < operands.size(); ++i) {
    TW_ASSIGN_OR_RETURN(TensorSpec row, AsRow(names[i], operands[i], x.shape(), axis));
    const bool is_scale = i == 1 && options.has_scale;
    terms.push_back({is_scale ? BinaryOperator::kMultiply : BinaryOperator::kAdd, std::move(row)});
  }
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(x.dtype, x.shape(), layout));
  TW_ASSIGN_OR_RETURN(const TensorSpec x_rows, Flatten(x, axis));
  TW_ASSIGN_OR_RETURN(const TensorSpec y_rows, Flatten(result.tensor, axis));
  return std::make_unique<LayerNormOperator>(x_rows, terms, y_rows, result, options.epsilon, cpu);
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
    .trace_rows =
        [](const LayerNormOptions& op, RowTracer& rows) {
          return rows.axis() < FromFront(op.axis, rows.rank()) && rows.InPlace();
        },
};

}  // namespace tilewire
