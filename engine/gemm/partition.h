// Cuts a result into pieces that workers compute without meeting.
#pragma once

#include <cstdint>

#include "tilewire/engine/pack/left_source.h"
#include "tilewire/engine/tensor/shape.h"

namespace tilewire {

// How many threads are worth waking for about this many multiply-adds.
int WorkersFor(double work, int threads);

// Splits [0, length) into nearly equal parts that begin at multiples of `unit`.
class EvenSplit {
 public:
  EvenSplit() = default;
  // Makes at least `parts` parts where there are that many units, and enough that none is longer
  // than `longest`.
  EvenSplit(int64_t length, int64_t parts, int64_t longest, int64_t unit);

  int64_t count() const { return count_; }
  int64_t longest() const;
  Interval operator[](int64_t part) const { return {Begin(part), Begin(part + 1)}; }

 private:
  int64_t Begin(int64_t part) const;

  int64_t length_ = 0;
  int64_t unit_ = 1;
  int64_t units_ = 0;
  int64_t count_ = 1;
};

// Splits the rows that run through some axes into boxes: one axis is split, those outside it are
// taken an index at a time, and those inside it whole.
class RowSplit {
 public:
  RowSplit() = default;
  // `parts` and `longest` mean what they do for EvenSplit. `unit` applies where the innermost axis
  // is the one that is split.
  RowSplit(DimSpan axes, int64_t parts, int64_t longest, int64_t unit);

  int64_t count() const { return outer_ * split_.count(); }
  int64_t longest() const { return split_.longest() * inner_; }
  Dims largest_box() const;
  RowBox operator[](int64_t part) const;

 private:
  Dims axes_;
  int axis_ = 0;
  int64_t outer_ = 1;
  int64_t inner_ = 1;
  EvenSplit split_;
};

struct PartitionRequest {
  Dims row_axes;
  int64_t batches;
  int64_t columns;
  int64_t row_unit;
  int64_t column_unit;
  // Limits on one piece.
  int64_t max_rows;
  int64_t max_columns;
  int64_t max_area;
  // What a piece pays for each of its rows and each of its columns, where each result costs 1.
  double row_cost;
  double column_cost;
  int workers;
};

// A result's pieces: each batch is cut by rows and by columns.
struct Partition {
  struct Piece {
    int64_t batch;
    RowBox rows;
    Interval columns;
  };

  int64_t count() const { return batches * rows.count() * columns.count(); }
  Piece operator[](int64_t piece) const;

  int64_t batches = 1;
  RowSplit rows;
  EvenSplit columns;
};

// The partition that the workers should finish soonest.
Partition ChoosePartition(const PartitionRequest& request);

}  // namespace tilewire
