// Follows the positions of sequences through view steps.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tilewire/engine/tensor/view.h"

namespace tilewire {

constexpr uint64_t Bit(int axis) { return uint64_t{1} << axis; }

// A tensor, and a bit for each axis that holds the positions. Such an axis may hold several
// sequences, one after another, as it does once a batch has been flattened.
struct PositionedView {
  bool Has(int axis) const { return (axes >> axis & 1) != 0; }

  View view;
  uint64_t axes = 0;
};

class PositionViews {
 public:
  // Of the `names`, only the number of positions, `length`, grows.
  PositionViews(absl::Span<const NamedLength> names, int64_t length)
      : names_(names), length_(length) {}

  // Returns nothing if the view step would read otherwise with another amount of padding.
  std::optional<PositionedView> Apply(const PositionedView& before, const ViewStep& step);

  FormulaValue Evaluate(const std::string& formula, const PositionedView& before = {}) const;
  bool IsLength(const FormulaValue& value) const {
    return value.growth == Growth::kProportional && value.length == length_;
  }

  // The fewest positions that the slices so far need.
  int64_t least() const { return least_; }

 private:
  FormulaValue Evaluate(const Formulas& formulas, int index, const PositionedView& before) const;
  bool AreFixed(const Formulas& formulas, const PositionedView& before) const;

  // Each of these sets the axes of `after`, or returns false.
  bool Follow(const ReshapeStep& step, const PositionedView& before, PositionedView& after) const;
  static bool Follow(const PermuteStep& step, const PositionedView& before, PositionedView& after);
  bool Follow(const ExpandStep& step, const PositionedView& before, PositionedView& after) const;
  bool Follow(const PadStep& step, const PositionedView& before, PositionedView& after) const;
  bool Follow(const SliceStep& step, const PositionedView& before, PositionedView& after);
  static bool Follow(const FlipStep& step, const PositionedView& before, PositionedView& after);

  absl::Span<const NamedLength> names_;
  int64_t length_;
  int64_t least_ = 1;
};

}  // namespace tilewire
