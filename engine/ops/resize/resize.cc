#include "tilewire/engine/ops/resize/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/common/sequence.h"
#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/ops/resize/sampler.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr const char* kModeNames[] = {"nearest", "linear", "cubic"};
constexpr const char* kCoordinateNames[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",  "align_corners",
    "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn"};
constexpr const char* kRoundingNames[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                          "ceil"};

// Resizes one axis. Each index of that axis has a line, which runs over some of the other axes.
class ResizeOperator final : public CellOperator {
 public:
  // The resized axis is the first of `x` and `y`. `outside` holds the bits of an element of `type`.
  ResizeOperator(const Sampler& sampler, DType type, uint64_t outside, const TensorSpec& x,
                 const TensorSpec& y, const ResultSpec& result, const Cpu& cpu)
      : CellOperator("resize", {&result, 1},
                     SaturatingProduct(y.view.size(), 2 * sampler.most_taps())),
        kernels_(&KernelsFor(cpu.isa).lines),
        sampler_(sampler),
        type_(type),
        outside_(outside),
        lines_(
            static_cast<int64_t>(std::clamp(kLines / std::max(sampler.step(), 1.0), 1.0, kLines))),
        bands_(CeilDiv(sampler.size(), lines_)),
        grid_(GridOfLines(
            y.shape(), std::max<int64_t>(
                           2 * kCellElements / std::max(sampler.MostSources(lines_), lines_), 16))),
        x_(x, type, sampler.MostSources(lines_) * grid_.capacity(), cpu.isa, scratch_layout()),
        y_(y, type, lines_ * grid_.capacity(), cpu.isa, scratch_layout()),
        taps_(scratch_layout().Add(sizeof(Tap), sampler.most_taps())) {
    Schedule(grid_.cells() * bands_, std::max(x.view.size(), y.view.size()), cpu);
  }

 private:
  static constexpr double kLines = 32;

  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells() * bands_, [&](int64_t piece, std::byte* scratch) {
      Cell cell = grid_[piece / bands_];
      const int64_t width = cell.count();
      const int64_t first = piece % bands_ * lines_;
      const Interval lines = {first, std::min(first + lines_, sampler_.size())};
      const Interval sources = sampler_.Sources(lines);
      cell.begin[0] = sources.begin;
      cell.size[0] = sources.end - sources.begin;
      const std::byte* const x = x_.Read(run.operands[0].data, cell, scratch);

      cell.begin[0] = first;
      cell.size[0] = lines.end - first;
      std::byte* y = y_.Target(run.results[0], cell, scratch);
      Tap* const taps = As<Tap>(scratch + taps_);
      for (int64_t line = first; line < lines.end; ++line, y += BytesOf(type_, width)) {
        const absl::Span<Tap> own(taps, sampler_.WriteTaps(line, taps));
        for (Tap& tap : own) tap.line -= sources.begin;
        WriteLine(x, width, own, y);
      }
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  void WriteLine(const std::byte* x, int64_t width, absl::Span<const Tap> taps,
                 std::byte* y) const {
    if (taps.size() > 1) return kernels_->blend(type_, x, width, taps.data(), std::ssize(taps), y);
    if (taps.size() == 1) {
      std::memcpy(y, x + BytesOf(type_, taps[0].line * width), BytesOf(type_, width));
      return;
    }
    for (int64_t i = 0; i < width; ++i)
      std::memcpy(y + BytesOf(type_, i), &outside_, SizeOf(type_));
  }

  const LineKernels* kernels_;
  Sampler sampler_;
  DType type_;
  uint64_t outside_;
  int64_t lines_;  // The result's lines in one piece.
  int64_t bands_;
  Grid grid_;
  CellIo x_;
  CellIo y_;
  int64_t taps_;  // The offset of one line's taps in a worker's scratch.
};

struct Pass {
  int axis;
  Sampler sampler;
};

absl::Status CheckLists(const ResizeOptions& options) {
  const size_t axes = options.axes.size();
  if (options.sizes.empty() && options.scales.empty()) return Invalid("give sizes or scales");
  for (const auto& [name, given, wanted] :
       {std::tuple("sizes", options.sizes.size(), axes),
        std::tuple("scales", options.scales.size(), axes),
        std::tuple("region", options.region.size(), 2 * axes)}) {
    if (given != 0 && given != wanted) {
      return Invalid(name, " has ", given, " entries, but ", axes, " axes take ", wanted);
    }
  }
  if (!options.region.empty() && options.coordinates != Coordinates::kTfCropAndResize) {
    return Invalid("region is set, but coordinates is not tf_crop_and_resize");
  }
  if (std::isfinite(options.cubic_coefficient)) return absl::OkStatus();
  return Invalid("cubic_coefficient is ", options.cubic_coefficient, " but must be finite");
}

// Lists the axes that change. Those that shrink come first, so nothing between two passes is larger
// than both x and the result.
absl::StatusOr<std::vector<Pass>> ListPasses(const Dims& shape, const ResizeOptions& options) {
  std::vector<Pass> passes;
  for (size_t entry = 0; entry < options.axes.size(); ++entry) {
    TW_ASSIGN_OR_RETURN(
        const int axis,
        Annotate(ResolveAxis(options.axes[entry], static_cast<int>(shape.size())), "axes"));
    if (std::ranges::count(passes, axis, &Pass::axis) > 0)
      return Invalid("axes names ", axis, " twice");
    TW_ASSIGN_OR_RETURN(const Sampler sampler, Sampler::Make(options, entry, shape[axis]));
    passes.push_back({axis, sampler});
  }
  std::erase_if(passes, [](const Pass& pass) { return pass.sampler.changes_nothing(); });
  std::ranges::sort(passes, {}, [&](const Pass& pass) {
    return std::pair(pass.sampler.size() >= shape[pass.axis], -pass.axis);
  });
  return passes;
}

}  // namespace

OperatorOr PlanResize(absl::Span<const TensorSpec> operands, const ResizeOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const DType dtype = operands[0].dtype;
  const bool interpolates = options.mode != Interpolation::kNearest;
  TW_RETURN_IF_ERROR((interpolates ? CheckHoldsFloats : CheckHoldsElements)("x", operands[0]));
  TW_RETURN_IF_ERROR(CheckLists(options));
  TW_ASSIGN_OR_RETURN(const std::vector<Pass> passes, ListPasses(operands[0].shape(), options));
  if (passes.empty()) return PlanMaterialize(operands, layout, cpu);
  const DType type = interpolates ? ArithmeticType(dtype) : dtype;
  TW_ASSIGN_OR_RETURN(const uint64_t outside,
                      Annotate(EncodeScalar(options.outside_value, type), "outside_value"));

  const Pass* pass = passes.data();
  const auto plan = [&](Specs given) -> OperatorOr {
    const bool is_last = pass == &passes.back();
    Dims shape = given[0].shape();
    shape[pass->axis] = pass->sampler.size();
    TW_ASSIGN_OR_RETURN(const ResultSpec result, is_last
                                                     ? LayOut(dtype, shape, layout)
                                                     : LayOut(type, shape, OrderedLike(given[0])));
    const Dims order = OrderStartingWith(result.tensor.view, pass->axis);
    return std::make_unique<ResizeOperator>(pass->sampler, type, outside, Permuted(given[0], order),
                                            Permuted(result.tensor, order), result, cpu);
  };
  Sequence sequence;
  Sequence::Tensor x = {operands[0], 0};
  for (; pass != &passes.back(); ++pass) {
    TW_ASSIGN_OR_RETURN(x, sequence.Add({x}, plan));
  }
  return sequence.Finish("resize", {x}, plan);
}

constinit const OpDefinition<ResizeOptions> ResizeOptions::kDefinition = {
    .name = {"resize",
             "Interpolates `axes` to new `sizes`, or by `scales`, as ONNX's Resize does."},
    .fields = [](ResizeOptions& op) -> Fields {
      return {{"x"},
              {"axes", &op.axes, kRequired},
              {"sizes", &op.sizes},
              {"scales", &op.scales},
              {"mode", Choice(op.mode, kModeNames)},
              {"coordinates", Choice(op.coordinates, kCoordinateNames)},
              {"rounding", Choice(op.rounding, kRoundingNames)},
              {"cubic_coefficient", &op.cubic_coefficient},
              {"exclude_outside", &op.exclude_outside},
              {"antialias", &op.antialias},
              {"region", &op.region},
              {"outside_value", &op.outside_value}};
    },
    .plan = PlanResize,
    .phases = [](const ResizeOptions& op, int /*rank*/) { return int64_t{std::ssize(op.axes)}; },
    .trace_rows =
        [](const ResizeOptions& op, RowTracer& rows) {
          const auto holds_rows = [&](int64_t axis) { return rows.IsAxis(static_cast<int>(axis)); };
          return std::ranges::none_of(op.axes, holds_rows) && rows.InPlace();
        },
    .preferred_layout = LikeFirstOperand,
};

}  // namespace tilewire
