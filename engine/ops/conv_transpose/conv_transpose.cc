// Input i and tap t of a transposed convolution meet at output i * stride + t * dilation. So the
// outputs of one phase (one remainder modulo the stride) are an ordinary convolution of the input
// with an evenly spaced subset of the taps, reversed. No zeros are inserted, nothing is scattered,
// and the output stages run once, on the whole sum.
#include "tilewire/engine/ops/conv_transpose.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/conv.h"
#include "tilewire/engine/output/stage_facts.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The outputs first_output, first_output + stride, ... of one spatial axis.
struct AxisPhase {
  int64_t first_output = 0;
  int64_t outputs = 0;
  // Whether any input reaches these outputs. If none does, the fields below are not set.
  bool is_reached = false;
  Range taps;
  Range inputs;
  Padding pad;
  int64_t dilation = 1;
};

using Phase = absl::InlinedVector<AxisPhase, 3>;

template <typename List, typename Entry>
absl::StatusOr<Entry> EntryFor(const List& list, const char* name, int axis, int rank,
                               Entry otherwise) {
  if (list.empty()) return otherwise;
  if (list.size() == 1) return list[0];
  if (std::ssize(list) == rank) return list[axis];
  return Invalid(name, " has ", list.size(), " entries but x has ", rank, " spatial axes");
}

absl::Status CheckAmount(const char* name, int64_t value, int64_t least) {
  if (value >= least && value <= kMaxElements) return absl::OkStatus();
  return Invalid(name, " holds ", value, " but must be from ", least, " to 2^48");
}

absl::StatusOr<WindowAxis> ResolveSpatialAxis(const ConvTransposeOptions& options, DimSpan image,
                                              DimSpan kernel, int index) {
  const Window& window = options.window;
  const int rank = static_cast<int>(image.size());
  WindowAxis axis{.input = image[index], .kernel = kernel[index]};
  TW_ASSIGN_OR_RETURN(axis.stride, EntryFor(window.strides, "strides", index, rank, int64_t{1}));
  TW_ASSIGN_OR_RETURN(axis.dilation,
                      EntryFor(window.dilations, "dilations", index, rank, int64_t{1}));
  TW_ASSIGN_OR_RETURN(axis.pad, EntryFor(window.pads, "pads", index, rank, Padding{}));
  TW_ASSIGN_OR_RETURN(const int64_t extra,
                      EntryFor(options.output_padding, "output_padding", index, rank, int64_t{0}));
  TW_RETURN_IF_ERROR(CheckAmount("the image's shape", axis.input, 1));
  TW_RETURN_IF_ERROR(CheckAmount("the kernel's shape", axis.kernel, 1));
  TW_RETURN_IF_ERROR(CheckAmount("strides", axis.stride, 1));
  TW_RETURN_IF_ERROR(CheckAmount("dilations", axis.dilation, 1));
  TW_RETURN_IF_ERROR(CheckAmount("pads", axis.pad.before, 0));
  TW_RETURN_IF_ERROR(CheckAmount("pads", axis.pad.after, 0));
  TW_RETURN_IF_ERROR(CheckAmount("output_padding", extra, 0));
  if (std::max(SaturatingProduct(axis.input, axis.stride),
               SaturatingProduct(axis.kernel, axis.dilation)) > kMaxElements) {
    return Invalid("strides or dilations make spatial axis ", index, " longer than 2^48");
  }

  const int64_t uncropped = axis.stride * (axis.input - 1) + axis.reach() + extra;
  if (window.auto_pad != AutoPad::kNone) {
    if (!window.pads.empty()) return Invalid("auto_pad excludes pads");
    axis.output = axis.input * axis.stride;
    const int64_t total = std::max<int64_t>(0, uncropped - axis.output);
    axis.pad.before = window.auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
    return axis;
  }
  axis.output = uncropped - axis.pad.before - axis.pad.after;
  if (axis.output < 1) {
    return Invalid("pads crop ", uncropped - axis.output, " from spatial axis ", index,
                   ", which has ", uncropped);
  }
  return axis;
}

AxisPhase MakeAxisPhase(const WindowAxis& axis, int64_t first_output) {
  AxisPhase phase{first_output, CeilDiv(axis.output - first_output, axis.stride)};
  const int64_t position = first_output + axis.pad.before;
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t tap_step = axis.stride / common;
  const int64_t search_end = std::min(tap_step, axis.kernel);
  int64_t first_tap = 0;
  while (first_tap < search_end && (position - first_tap * axis.dilation) % axis.stride != 0) {
    ++first_tap;
  }
  if (first_tap == search_end) return phase;

  const int64_t taps = CeilDiv(axis.kernel - first_tap, tap_step);
  const int64_t last_tap = first_tap + (taps - 1) * tap_step;
  phase.dilation = axis.dilation / common;
  const int64_t begin = (position - last_tap * axis.dilation) / axis.stride;
  const int64_t end = begin + phase.outputs + (taps - 1) * phase.dilation;
  phase.is_reached = begin < axis.input && end > 0;
  phase.taps = {.start = last_tap, .step = -tap_step};
  phase.inputs = {.start = std::max<int64_t>(begin, 0), .stop = end};
  phase.pad = {std::max<int64_t>(-begin, 0), std::max<int64_t>(end - axis.input, 0)};
  return phase;
}

// The operands and the result, checked and seen as the phases need them.
class Problem {
 public:
  Problem(absl::Span<const TensorSpec> operands, const ConvTransposeOptions& options)
      : operands_(operands.begin(), operands.end()),
        options_(options),
        first_spatial_(options.channels_last ? 1 : 2),
        channel_axis_(options.channels_last ? operands[0].rank() - 1 : 1) {}

  absl::Status Resolve(const ResultLayout& layout) {
    TW_RETURN_IF_ERROR(CheckOperands());
    Dims shape = x().shape();
    shape[channel_axis_] = SaturatingProduct(w().shape()[1], options_.groups);
    const DimSpan image = DimSpan(x().shape()).subspan(first_spatial_, spatial_rank());
    for (int i = 0; i < spatial_rank(); ++i) {
      TW_ASSIGN_OR_RETURN(const WindowAxis axis,
                          ResolveSpatialAxis(options_, image, DimSpan(w().shape()).subspan(2), i));
      shape[first_spatial_ + i] = axis.output;
      axes_.push_back(axis);
    }
    if (const int64_t phases = PhaseCount(options_, spatial_rank()); phases > kMaxPhases) {
      return Invalid("strides ", ToString(options_.window.strides), " make ", phases,
                     " phases; the limit is ", kMaxPhases);
    }
    if (std::holds_alternative<Tiling>(layout)) return Invalid("the result cannot be tiled");
    TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(DType::kFloat32, shape, layout));
    result_ = result.tensor.view;
    TW_RETURN_IF_ERROR(SwapFilterAxes());
    return ExpandStageTensors();
  }

  const Dims& result_shape() const { return result_.shape(); }

  std::vector<Phase> Phases() const {
    std::vector<Phase> phases(1);
    for (const WindowAxis& axis : axes_) {
      std::vector<Phase> longer;
      for (int64_t first = 0; first < std::min(axis.stride, axis.output); ++first) {
        const AxisPhase next = MakeAxisPhase(axis, first);
        for (const Phase& phase : phases) longer.emplace_back(phase).push_back(next);
      }
      phases = std::move(longer);
    }
    return phases;
  }

  OperatorOr PlanPhase(const Phase& phase, const Cpu& cpu) const {
    std::vector<Range> outputs(first_spatial_);
    for (int i = 0; i < spatial_rank(); ++i) {
      outputs.push_back({.start = phase[i].first_output, .step = axes_[i].stride});
    }
    TW_ASSIGN_OR_RETURN(const View result, result_.Slice(outputs));
    std::vector<TensorSpec> operands = operands_;
    for (const int tensor : stage_tensors_) {
      TW_ASSIGN_OR_RETURN(operands[tensor].view, operands_[tensor].view.Slice(outputs));
    }
    ConvOptions conv{
        .channels_last = options_.channels_last, .stages = options_.stages, .math = options_.math};
    if (std::ranges::all_of(phase, &AxisPhase::is_reached)) {
      TW_RETURN_IF_ERROR(SelectTaps(phase, operands[0].view, operands[1].view, conv));
    } else {
      SelectNothing(result.shape(), operands[0].view, operands[1].view);
    }
    return PlanConv(operands, conv, StridedLayout{result.strides(), result.offset()}, cpu);
  }

 private:
  const TensorSpec& x() const { return operands_[0]; }
  const TensorSpec& w() const { return operands_[1]; }
  int spatial_rank() const { return x().rank() - 2; }

  absl::Status CheckOperands() const {
    const std::string shapes =
        absl::StrCat("x is ", ToString(x().shape()), " and w is ", ToString(w().shape()));
    if (spatial_rank() < 1 || spatial_rank() > 3 || w().rank() != x().rank()) {
      return Invalid(shapes, "; both need 3, 4 or 5 axes");
    }
    const int64_t channels = x().shape()[channel_axis_];
    if (channels != w().shape()[0]) return Invalid(shapes, "; ", channels, " ≠ ", w().shape()[0]);
    if (options_.groups < 1 || channels % options_.groups != 0) {
      return Invalid("groups is ", options_.groups, " but must divide the ", channels, " channels");
    }
    return absl::OkStatus();
  }

  // [channels, outputs / groups, ...] becomes [outputs, channels / groups, ...].
  absl::Status SwapFilterAxes() {
    View& view = operands_[1].view;
    Dims shape = view.shape();
    shape[0] /= options_.groups;
    shape.insert(shape.begin(), options_.groups);
    Dims order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[1], order[2]);
    TW_ASSIGN_OR_RETURN(view, view.Reshape(shape));
    TW_ASSIGN_OR_RETURN(view, view.Permute(order));
    shape.erase(shape.begin() + 2);
    shape[0] = result_.shape()[channel_axis_];
    TW_ASSIGN_OR_RETURN(view, view.Reshape(shape));
    return absl::OkStatus();
  }

  absl::Status ExpandStageTensors() {
    for (const Stage& stage : options_.stages) {
      if (!BroadcastsTensors(stage)) continue;
      for (const auto [name, position] : TensorsOf(stage)) {
        if (*position < 2 || *position >= std::ssize(operands_)) {
          return Invalid(name, " names operand ", *position, ", which is no stage's tensor");
        }
        View& view = operands_[*position].view;
        TW_ASSIGN_OR_RETURN(view, Annotate(view.Expand(result_.shape()), name));
        stage_tensors_.push_back(*position);
      }
    }
    return absl::OkStatus();
  }

  absl::Status SelectTaps(const Phase& phase, View& x, View& w, ConvOptions& conv) const {
    std::vector<Range> inputs(first_spatial_);
    std::vector<Range> taps(2);
    for (const AxisPhase& axis : phase) {
      inputs.push_back(axis.inputs);
      taps.push_back(axis.taps);
      conv.window.pads.push_back(axis.pad);
      conv.window.dilations.push_back(axis.dilation);
    }
    conv.groups = options_.groups;
    TW_ASSIGN_OR_RETURN(x, x.Slice(inputs));
    TW_ASSIGN_OR_RETURN(w, w.Slice(taps));
    return absl::OkStatus();
  }

  // A convolution over no channels gives zeros, and then runs the stages.
  void SelectNothing(Dims shape, View& x, View& w) const {
    Dims filters(shape.size(), 1);
    filters[0] = shape[channel_axis_];
    filters[1] = shape[channel_axis_] = 0;
    x = View(shape);
    w = View(filters);
  }

  std::vector<TensorSpec> operands_;
  const ConvTransposeOptions& options_;
  int first_spatial_;
  int channel_axis_;
  WindowAxes axes_;
  View result_;
  std::vector<int> stage_tensors_;
};

class ConvTranspose final : public Operator {
 public:
  ConvTranspose(std::vector<std::unique_ptr<const Operator>> phases, ResultSpec result)
      : phases_(std::move(phases)), info_{.algorithm = "phases", .results = {std::move(result)}} {
    for (const auto& phase : phases_) {
      const OperatorInfo& own = phase->info();
      info_.scratch_bytes = std::max(info_.scratch_bytes, own.scratch_bytes);
      info_.operations += std::min(own.operations, INT64_MAX - info_.operations);
      info_.threads = std::max(info_.threads, own.threads);
    }
  }

  const OperatorInfo& info() const override { return info_; }

  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override {
    for (const auto& phase : phases_) TW_RETURN_IF_ERROR(phase->Run(operands, results, context));
    return absl::OkStatus();
  }

 private:
  std::vector<std::unique_ptr<const Operator>> phases_;
  OperatorInfo info_;
};

}  // namespace

int64_t PhaseCount(const ConvTransposeOptions& options, int spatial_rank) {
  const Dims& strides = options.window.strides;
  int64_t count = 1;
  for (int axis = 0; axis < spatial_rank && !strides.empty(); ++axis) {
    count = SaturatingProduct(count, std::max<int64_t>(strides[axis % strides.size()], 1));
  }
  return count;
}

OperatorOr PlanConvTranspose(absl::Span<const TensorSpec> operands,
                             const ConvTransposeOptions& options, const ResultLayout& layout,
                             const Cpu& cpu) {
  if (operands.size() < 2) return Invalid("takes x and w, but has ", operands.size(), " operands");
  Problem problem(operands, options);
  TW_RETURN_IF_ERROR(problem.Resolve(layout));
  std::vector<std::unique_ptr<const Operator>> phases;
  for (const Phase& phase : problem.Phases()) {
    TW_ASSIGN_OR_RETURN(phases.emplace_back(), problem.PlanPhase(phase, cpu));
  }
  const DType dtype = phases[0]->info().results[0].tensor.dtype;
  TW_ASSIGN_OR_RETURN(ResultSpec result, LayOut(dtype, problem.result_shape(), layout));
  return std::make_unique<ConvTranspose>(std::move(phases), std::move(result));
}

constinit const OpDefinition<ConvTransposeOptions> ConvTransposeOptions::kDefinition = {
    .name = {"conv_transpose",
             "A transposed convolution. w is [in, out / groups, ...kernel], and the pads crop."},
    .fields = [](ConvTransposeOptions& op) -> Fields {
      return {{"x"},
              {"w"},
              {"window", &op.window},
              {"output_padding", &op.output_padding},
              {"groups", &op.groups},
              {"channels_last", &op.channels_last},
              {"stages", &op.stages},
              {"math", &op.math}};
    },
    .plan = PlanConvTranspose,
    .phases = [](const ConvTransposeOptions& op, int rank) { return PhaseCount(op, rank - 2); },
    .trace_rows =
        [](const ConvTransposeOptions& op, RowTracer& rows) {
          return rows.axis() == 0 && rows.InPlace() &&
                 rows.Stages(op.stages, op.channels_last ? -1 : 1);
        },
    .preferred_layout =
        [](const ConvTransposeOptions& op, Specs operands) {
          return ChannelsInnermost(operands[0].rank(), op.channels_last);
        },
    .accepts_layout =
        [](const ResultLayout& layout) { return !std::holds_alternative<Tiling>(layout); },
};

}  // namespace tilewire
