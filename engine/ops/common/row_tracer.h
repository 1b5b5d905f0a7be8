// How an op says which of its axes are independent: given that one axis of its result holds the
// rows of a batch, it names the axis of each operand that holds them too.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/tensor/shape.h"

namespace tilewire {

// The methods that return a bool say whether the rows stay apart.
class RowTracer {
 public:
  // This stands in place of an axis: every row needs all of the operand.
  static constexpr int kWhole = -1;

  struct Source {
    Dims shape;
    bool is_constant = false;
    int axis = kWhole;
  };

  RowTracer(absl::Span<Source> operands, DimSpan result, int axis)
      : operands_(operands), result_(result), axis_(axis) {}

  // The result's rank, and its axis that holds the rows.
  int rank() const { return static_cast<int>(result_.size()); }
  int axis() const { return axis_; }
  bool IsAxis(int axis) const { return FromFront(axis, rank()) == axis_; }

  int operand_count() const { return static_cast<int>(operands_.size()); }
  int RankOf(int operand) const { return static_cast<int>(operands_[operand].shape.size()); }
  DimSpan ShapeOf(int operand) const { return operands_[operand].shape; }

  // Records that the rows lie along `axis` of the operand.
  bool Along(int operand, int axis) {
    operands_[operand].axis = axis;
    return true;
  }
  // Records that the rows lie along the same axis of the first operand as of the result.
  bool InPlace() { return Along(0, axis_); }
  // Records that the rows lie along `axis`, unless that is negative or the operand is broadcast
  // there.
  bool AlongUnlessBroadcast(int operand, int axis);
  // Records that the operand is broadcast to the result's shape.
  bool Broadcast(int operand) {
    return AlongUnlessBroadcast(operand, axis_ - rank() + RankOf(operand));
  }

  // Records that every operand is.
  bool BroadcastAll();

  // Traces a list that runs along the rows. An operand can be split by rows, and an option cannot.
  bool List(size_t entries, std::optional<int> operand);
  // Traces an output pipeline, whose lists run along `default_axis` unless they name another.
  bool Stages(const std::vector<Stage>& stages, int default_axis);

 private:
  absl::Span<Source> operands_;
  DimSpan result_;
  int axis_;
};

}  // namespace tilewire
