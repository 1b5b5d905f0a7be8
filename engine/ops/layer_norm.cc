#include "tilewire/engine/ops/layer_norm.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "tilewire/engine/ops/cell_io.h"
#include "tilewire/engine/ops/cell_operator.h"
#include "tilewire/engine/ops/row_reader.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// One for the mean, three for the variance and two to standardize.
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
    Schedule(x_.blocks(), x.view.size(), cpu);
  }

 private:
  struct Row {
    double sum = 0;
    double squares = 0;  // Of the distances from the mean.
  };

  absl::Status Compute(const Call& call) const override {
    return ForEach(call, x_.blocks(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Block block(x_, piece, call.operands[0].data, scratch, *call.context);
      const absl::Span<Row> rows(As<Row>(scratch + rows_), block.rows());
      TW_RETURN_IF_ERROR(Measure(block, rows));
      return block.Scan([&](const RowReader::Chunk& x) { Normalize(call, x, rows, scratch); });
    });
  }

  double Mean(double sum) const { return sum / static_cast<double>(x_.length()); }

  absl::Status Measure(RowReader::Block& block, absl::Span<Row> rows) const {
    std::ranges::fill(rows, Row{});
    TW_RETURN_IF_ERROR(block.Scan([&](const RowReader::Chunk& x) {
      for (int64_t r = 0; r < block.rows(); ++r) rows[r].sum += kernels_->sum(x.row(r), x.length);
    }));
    return block.Scan([&](const RowReader::Chunk& x) {
      for (int64_t r = 0; r < block.rows(); ++r) {
        rows[r].squares += kernels_->sum_squares(x.row(r), x.length, Mean(rows[r].sum));
      }
    });
  }

  void Normalize(const Call& call, const RowReader::Chunk& x, absl::Span<const Row> rows,
                 std::byte* scratch) const {
    std::byte* const y = y_.Target(call.results[0], x.cell, scratch);
    for (int64_t r = 0; r < std::ssize(rows); ++r) {
      const double factor = 1 / std::sqrt(Mean(rows[r].squares) + epsilon_);
      kernels_->standardize(x.row(r), x.length, Mean(rows[r].sum), factor, y + r * x.row_bytes);
    }
    const Cell stretch = {{x.cell.begin.back()}, {x.length}};
    for (size_t i = 0; i < terms_.size(); ++i) {
      const auto& [op, io] = terms_[i];
      const std::byte* const term = io.Read(call.operands[1 + i].data, stretch, scratch);
      for (int64_t r = 0; r < std::ssize(rows); ++r) {
        elements_->binary(op, type_, y + r * x.row_bytes, term, y + r * x.row_bytes, x.length);
      }
    }
    y_.Commit(call.results[0], x.cell, scratch);
  }

  DType type_;
  double epsilon_;
  const RowKernels* kernels_;
  const ElementKernels* elements_;
  RowReader x_;
  CellIo y_;
  int64_t rows_;  // In the scratch.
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

}  // namespace tilewire
