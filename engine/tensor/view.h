// Views: maps from a tensor's indices to its storage, which view steps change without moving data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/formula.h"
#include "tilewire/engine/tensor/scalar.h"
#include "tilewire/engine/tensor/shape.h"

namespace tilewire {

// Amounts added at both ends of an axis.
struct Padding {
  int64_t before = 0;
  int64_t after = 0;
  bool operator==(const Padding&) const = default;
};

// Python's start:stop:step.
struct Range {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step = 1;
};

struct ReshapeStep {
  Dims shape;  // One length may be -1.
  Formulas formulas;
};
struct PermuteStep {
  Dims axes;
};
struct ExpandStep {
  Dims shape;  // -1 keeps an axis.
  Formulas formulas;
};
struct PadStep {
  std::vector<Padding> pads;  // Negative amounts crop.
  Scalar value;
  Formulas formulas;  // The formulas for `before` and `after` of each axis in turn.
};
struct SliceStep {
  std::vector<Range> ranges;  // The ranges apply to the leading axes.
  Formulas formulas;          // The formulas for `start` and `stop` of each range in turn.
};
struct FlipStep {
  Dims axes;
};
using ViewStep = std::variant<ReshapeStep, PermuteStep, ExpandStep, PadStep, SliceStep, FlipStep>;

absl::Span<const std::string> FormulasOf(const ViewStep& step);

// Returns the view step with numbers in place of its formulas.
absl::StatusOr<ViewStep> EvaluateFormulas(const ViewStep& step, const FormulaScope& scope);

// Stores the last two axes [R, C] as [ceil(R / rows), ceil(C / columns), rows, columns].
struct Tiling {
  int64_t rows = 0;
  int64_t columns = 0;
  bool transpose_inner = false;
  bool transpose_outer = false;
  // The counts of tiles along [R, C] before any transpose. Empty means the fewest that cover.
  Dims outer_shape;
};

// The indices from `begin` up to, but not including, `end`.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
  bool operator==(const Interval&) const = default;
};

// Maps an index to offset + sum(index * strides): a row-major position in the layer below or, from
// the lowest layer, in the storage. An index outside `valid` on any axis reads as `fill`.
struct Layer {
  Dims shape;
  Dims strides;
  int64_t offset = 0;
  absl::InlinedVector<Interval, 6> valid;
  Scalar fill;

  // Whether any index lies outside `valid`.
  bool padded() const;
};

// No view has more layers.
inline constexpr int kMaxLayers = 64;

// The shape in which a tensor of `shape` is stored under `tiling`, which this checks.
absl::StatusOr<Dims> TiledShape(DimSpan shape, const Tiling& tiling);

enum class ViewKind : uint8_t {
  kContiguous,  // One layer, row-major from its offset.
  kStrided,     // One layer, valid everywhere.
  kPadded,      // One layer with padding.
  kReshaped,    // Several layers.
};

const char* Name(ViewKind kind);

class View {
 public:
  // Makes the view of a scalar.
  View() : View(DimSpan()) {}
  // Makes a row-major view of a shape that has passed CheckShape.
  explicit View(DimSpan shape);

  // Empty strides mean row-major. No element may lie before the start of the storage.
  static absl::StatusOr<View> Strided(DimSpan shape, DimSpan strides, int64_t offset = 0);
  static absl::StatusOr<View> Tiled(DimSpan shape, const Tiling& tiling);

  // Each view step merges into the top layer where it can, and adds a layer where it cannot.
  absl::StatusOr<View> Apply(const ViewStep& step) const { return Apply(step, {}); }
  absl::StatusOr<View> Apply(const ViewStep& step, absl::Span<const NamedLength> names) const;
  absl::StatusOr<View> Reshape(DimSpan shape) const;
  absl::StatusOr<View> Permute(DimSpan axes) const;
  absl::StatusOr<View> Expand(DimSpan shape) const;
  absl::StatusOr<View> Pad(absl::Span<const Padding> pads, const Scalar& value) const;
  absl::StatusOr<View> Slice(absl::Span<const Range> ranges) const;
  absl::StatusOr<View> Flip(DimSpan axes) const;

  // Tile gives this view the shape and order of its tiles. Untile is the inverse, for a view of
  // TiledShape.
  absl::StatusOr<View> Tile(const Tiling& tiling, const Scalar& pad_value) const;
  absl::StatusOr<View> Untile(DimSpan shape, const Tiling& tiling) const;

  // Adds a layer that reads this view's row-major positions, as sliding windows need.
  absl::StatusOr<View> Restride(DimSpan shape, DimSpan strides) const;

  ViewKind kind() const;
  // Whether strides() and offset() alone locate every element.
  bool is_strided() const { return kind() <= ViewKind::kStrided; }
  // Whether it shows each of the first size() elements of the storage once, and nothing else.
  bool IsRearrangement() const;

  const Dims& shape() const { return layers_.back().shape; }
  const Dims& strides() const { return layers_.back().strides; }
  int64_t offset() const { return layers_.back().offset; }
  int rank() const { return static_cast<int>(shape().size()); }
  int64_t size() const { return ElementCount(shape()); }

  // The layers, from the storage upwards.
  absl::Span<const Layer> layers() const { return layers_; }

  // How many elements the storage must hold. View steps never raise this.
  int64_t extent() const;

  // Bytes that are equal for two views only if they read the same elements in the same order.
  std::string Fingerprint() const;

 private:
  // Brings a view whose top layer has just changed into its simplest form.
  void Simplify();
  // Adds a row-major layer of `shape`.
  absl::Status Push(DimSpan shape);

  absl::InlinedVector<Layer, 1> layers_;
};

}  // namespace tilewire
