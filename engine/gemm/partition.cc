#include "tilewire/engine/gemm/partition.h"

#include <algorithm>
#include <limits>

namespace tilewire {
namespace {

// About 10 microseconds of one core, which is what it can cost to bring in another.
constexpr double kWorkForEachThread = 400'000;
// The first helper is usually still awake from the last op, and then joins within a microsecond.
constexpr double kWorkForTwoThreads = 200'000;

// Workers start and run unevenly, so the others idle for some of the last piece.
constexpr double kIdleShareOfAPiece = 0.25;

double EstimatedTime(const Partition& partition, const PartitionRequest& request) {
  const auto cost = [&](double rows, double columns) {
    return rows * columns + rows * request.row_cost + columns * request.column_cost;
  };
  const double mean =
      cost(static_cast<double>(ElementCount(request.row_axes)) /
               static_cast<double>(partition.rows.count()),
           static_cast<double>(request.columns) / static_cast<double>(partition.columns.count()));
  if (request.workers == 1) return mean * static_cast<double>(partition.count());
  const double largest = cost(static_cast<double>(partition.rows.longest()),
                              static_cast<double>(partition.columns.longest()));
  const auto rounds = static_cast<double>(CeilDiv(partition.count(), request.workers));
  return (rounds - 1) * mean + (1 + kIdleShareOfAPiece) * largest;
}

// Returns the next of 1, 2, 3, 4, 6, 8, 12, 16, ... from any start.
int64_t NextCandidate(int64_t parts) {
  return parts < 4 ? parts + 1 : parts % 3 == 0 ? parts / 3 * 4 : parts * 3 / 2;
}

}  // namespace

int WorkersFor(double work, int threads) {
  const double worthwhile =
      std::max(work / kWorkForEachThread, work < kWorkForTwoThreads ? 1. : 2.);
  return static_cast<int>(std::min<double>(worthwhile, std::max(threads, 1)));
}

EvenSplit::EvenSplit(int64_t length, int64_t parts, int64_t longest, int64_t unit)
    : length_(length), unit_(unit), units_(CeilDiv(length, unit)) {
  const int64_t needed =
      length <= longest ? 1 : CeilDiv(units_, std::max<int64_t>(longest / unit, 1));
  count_ = std::max<int64_t>(std::min(std::max(parts, needed), units_), 1);
}

int64_t EvenSplit::longest() const { return std::min(CeilDiv(units_, count_) * unit_, length_); }

int64_t EvenSplit::Begin(int64_t part) const {
  if (part == 0 || part == count_) return part == 0 ? 0 : length_;
  // The longer parts come first, so the last, which may end in a part of a unit, is not the
  // longest.
  return (units_ / count_ * part + std::min(part, units_ % count_)) * unit_;
}

RowSplit::RowSplit(DimSpan axes, int64_t parts, int64_t longest, int64_t unit)
    : axes_(axes.begin(), axes.end()) {
  const int last = static_cast<int>(axes.size()) - 1;
  inner_ = ElementCount(axes.subspan(1));
  while (axis_ < last && (inner_ > longest || outer_ * axes[axis_] < parts)) {
    outer_ *= axes[axis_++];
    inner_ /= axes[axis_];
  }
  split_ = EvenSplit(axes[axis_], CeilDiv(parts, outer_), longest / inner_,
                     axis_ == last && unit <= longest ? unit : 1);
}

Dims RowSplit::largest_box() const {
  Dims size = axes_;
  std::fill_n(size.begin(), axis_, 1);
  size[axis_] = split_.longest();
  return size;
}

RowBox RowSplit::operator[](int64_t part) const {
  const auto [begin, end] = split_[part % split_.count()];
  int64_t outer = part / split_.count();
  RowBox box{(outer * axes_[axis_] + begin) * inner_, (end - begin) * inner_, Dims(axes_.size(), 0),
             axes_};
  box.begin[axis_] = begin;
  box.size[axis_] = end - begin;
  for (int axis = axis_ - 1; axis >= 0; --axis) {
    box.begin[axis] = outer % axes_[axis];
    box.size[axis] = 1;
    outer /= axes_[axis];
  }
  return box;
}

Partition::Piece Partition::operator[](int64_t piece) const {
  const int64_t per_batch = rows.count() * columns.count();
  return {piece / per_batch, rows[piece % per_batch / columns.count()],
          columns[piece % columns.count()]};
}

Partition ChoosePartition(const PartitionRequest& request) {
  // More pieces than this gain nothing in balance.
  const int64_t plenty =
      request.workers == 1 ? 1 : CeilDiv(16 * int64_t{request.workers}, request.batches);
  Partition best;
  double best_time = std::numeric_limits<double>::infinity();
  for (int64_t column_parts = 1;;) {
    Partition candidate{.batches = request.batches};
    candidate.columns =
        EvenSplit(request.columns, column_parts, request.max_columns, request.column_unit);
    const int64_t rows_in_area =
        std::max<int64_t>(request.max_area / candidate.columns.longest(), 1);
    const int64_t max_rows = std::min(request.max_rows, rows_in_area);
    for (int64_t row_parts = 1;; row_parts = NextCandidate(candidate.rows.count())) {
      candidate.rows = RowSplit(request.row_axes, row_parts, max_rows, request.row_unit);
      if (const double time = EstimatedTime(candidate, request); time < best_time) {
        best_time = time;
        best = candidate;
      }
      if (candidate.rows.count() < row_parts ||
          candidate.rows.count() * candidate.columns.count() >= plenty) {
        break;
      }
    }
    // Narrower pieces are also worth trying while they let a piece hold more rows.
    const bool area_binds =
        rows_in_area < std::min(request.max_rows, ElementCount(request.row_axes));
    if (candidate.columns.count() < column_parts ||
        (candidate.columns.count() >= plenty && !area_binds)) {
      return best;
    }
    column_parts = NextCandidate(candidate.columns.count());
  }
}

}  // namespace tilewire
