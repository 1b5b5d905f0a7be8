// A row's mean is found in two parts. The center is near it and has the type of x, so x - center is
// exact where the mean is large beside the spread. The shift is the mean of those differences.
#include "tilewire/engine/ops/norm/norm_operator.h"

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
#include "tilewire/engine/ops/common/row_reader.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Each element takes one operation for the mean, three for the variance and two to standardize.
constexpr int64_t kNormOperations = 6;

class NormOperator final : public CellOperator {
 public:
  NormOperator(const NormProblem& problem, const ResultSpec& result, const Cpu& cpu)
      : CellOperator(problem.algorithm, {&result, 1},
                     (kNormOperations + std::ssize(problem.terms)) * problem.x.view.size()),
        norm_(problem.norm),
        type_(ArithmeticType(problem.x.dtype)),
        epsilon_(problem.epsilon),
        kernels_(&RowKernelsFor(type_, cpu.isa)),
        x_(problem.x, type_, cpu.isa, scratch_layout()),
        y_(problem.y, type_, x_.capacity(), cpu.isa, scratch_layout()),
        rows_(scratch_layout().Add(sizeof(Row), x_.max_rows())) {
    for (const auto& [op, values] : problem.terms) {
      const bool is_one_row = values.rank() == 1;
      const int64_t capacity = x_.capacity() / (is_one_row ? x_.max_rows() : 1);
      terms_.push_back(
          {op, is_one_row, CellIo(values, type_, capacity, cpu.isa, scratch_layout())});
    }
    Schedule(x_.bands(), problem.x.view.size(), cpu);
  }

 private:
  struct Row {
    // Sums are taken about the first element, so that a constant row has no rounding at all.
    double first = 0;
    double center = 0;
    Moments moments;  // The moments are taken about the center.
  };

  struct Term {
    BinaryOperator op;
    bool is_one_row;
    CellIo io;
  };

  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, x_.bands(), [&](int64_t piece, std::byte* scratch) {
      RowReader::Band band(x_, piece, run.operands[0].data, scratch, *run.context);
      const absl::Span<Row> rows(As<Row>(scratch + rows_), band.rows());
      TW_RETURN_IF_ERROR(Measure(band, rows));
      return band.Scan([&](const RowReader::Chunk& x) { Normalize(run, x, rows, scratch); });
    });
  }

  double FirstOf(const std::byte* row) const {
    return type_ == DType::kFloat64 ? *As<double>(row) : *As<float>(row);
  }
  double Mean(double sum) const { return sum / static_cast<double>(x_.length()); }

  absl::Status FindCenters(RowReader::Band& band, absl::Span<Row> rows) const {
    TW_RETURN_IF_ERROR(band.Scan([&](const RowReader::Chunk& x) {
      for (int64_t r = 0; r < band.rows(); ++r) {
        if (x.cell.begin.back() == 0) rows[r].first = FirstOf(x.row(r));
        rows[r].center += kernels_->sum(x.row(r), x.length, rows[r].first);
      }
    }));
    for (Row& row : rows) row.center = row.first + Mean(row.center);
    return absl::OkStatus();
  }

  absl::Status Measure(RowReader::Band& band, absl::Span<Row> rows) const {
    std::ranges::fill(rows, Row{});
    if (norm_ == Norm::kDeviation) TW_RETURN_IF_ERROR(FindCenters(band, rows));
    return band.Scan([&](const RowReader::Chunk& x) {
      for (int64_t r = 0; r < band.rows(); ++r) {
        const Moments moments = norm_ == Norm::kAbsoluteSum
                                    ? Moments{.sum = kernels_->magnitude(x.row(r), x.length)}
                                    : kernels_->moments(x.row(r), x.length, rows[r].center);
        rows[r].moments.sum += moments.sum;
        rows[r].moments.squares += moments.squares;
      }
    });
  }

  double Divisor(const Moments& moments, double shift) const {
    if (norm_ == Norm::kAbsoluteSum) return std::max(moments.sum, epsilon_);
    if (norm_ == Norm::kEuclidean) return std::max(std::sqrt(moments.squares), epsilon_);
    return std::sqrt(std::max(Mean(moments.squares) - shift * shift, 0.0) + epsilon_);
  }

  void Normalize(const Arguments& run, const RowReader::Chunk& x, absl::Span<const Row> rows,
                 std::byte* scratch) const {
    // The factor is finite even without an epsilon, so that a row of zeros stays so.
    const double largest = type_ == DType::kFloat64 ? std::numeric_limits<double>::max()
                                                    : std::numeric_limits<float>::max();
    // The terms are a scale, a bias, or both in that order.
    ConstRows scale = {};
    ConstRows bias = {};
    const Cell stretch = {{x.cell.begin.back()}, {x.length}};
    for (size_t i = 0; i < terms_.size(); ++i) {
      const auto& [op, is_one_row, io] = terms_[i];
      ConstRows& term = op == BinaryOperator::kAdd ? bias : scale;
      term = {io.Read(run.operands[1 + i].data, is_one_row ? stretch : x.cell, scratch),
              is_one_row ? 0 : x.row_bytes};
    }
    std::byte* const y = y_.Target(run.results[0], x.cell, scratch);
    for (int64_t r = 0; r < std::ssize(rows); ++r) {
      const double shift = norm_ == Norm::kDeviation ? Mean(rows[r].moments.sum) : 0;
      const double factor = std::min(1 / Divisor(rows[r].moments, shift), largest);
      kernels_->standardize(x.row(r), x.length, rows[r].center, shift, factor,
                            scale.data + r * scale.stride, bias.data + r * bias.stride,
                            y + r * x.row_bytes);
    }
    y_.Commit(run.results[0], x.cell, scratch);
  }

  Norm norm_;
  DType type_;
  double epsilon_;
  const RowKernels* kernels_;
  RowReader x_;
  CellIo y_;
  int64_t rows_;  // The offset of the rows' statistics in a worker's scratch.
  std::vector<Term> terms_;
};

}  // namespace

OperatorOr PlanNorm(const NormProblem& problem, const ResultSpec& result, const Cpu& cpu) {
  if (!std::isfinite(problem.epsilon) || problem.epsilon < 0) {
    return Invalid("epsilon is ", problem.epsilon, " but must be finite and not negative");
  }
  return std::make_unique<NormOperator>(problem, result, cpu);
}

}  // namespace tilewire
