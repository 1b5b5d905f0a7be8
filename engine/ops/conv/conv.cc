// Checks a convolution and chooses its algorithm. Those that are one product are planned here too.
#include "tilewire/engine/ops/conv.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/gemm_operator.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/common/product_types.h"
#include "tilewire/engine/ops/conv/conv_problem.h"
#include "tilewire/engine/pack/patch_source.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr int64_t kMaxWindowBytes = int64_t{2} << 20;

// Moves axis 1 last, unless `already_last`, and adds the spatial axes that are missing.
View ChannelsLast(const View& view, bool already_last) {
  Dims axes(view.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!already_last) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  const View permuted = *view.Permute(axes);
  Dims shape = permuted.shape();
  shape.insert(shape.begin() + 1, 5 - shape.size(), 1);
  return *permuted.Reshape(shape);
}

absl::Status CheckChannels(const TensorSpec& x, const TensorSpec& w, const ConvOptions& options) {
  const auto mismatch = [&](const auto&... cause) {
    return Invalid("x is ", ToString(x.shape()), " and w is ", ToString(w.shape()), "; ", cause...);
  };
  if (x.rank() < 3 || x.rank() > 5) {
    return mismatch("x needs a batch axis, a channel axis and 1 to 3 spatial axes");
  }
  if (w.rank() != x.rank()) return mismatch("w needs ", x.rank(), " axes too");
  if (options.groups < 1) return Invalid("groups is ", options.groups, ", but must be at least 1");
  const int64_t channels = x.shape()[options.channels_last ? x.rank() - 1 : 1];
  if (channels != SaturatingProduct(w.shape()[1], options.groups)) {
    return mismatch("x has ", channels, " channels, but w takes ", w.shape()[1], " in each of ",
                    options.groups, " groups");
  }
  if (w.shape()[0] % options.groups != 0) {
    return mismatch(w.shape()[0], " output channels do not divide into ", options.groups,
                    " groups");
  }
  return absl::OkStatus();
}

absl::StatusOr<ZeroPoints> ZeroPointsWithin(const char* field, absl::Span<const int32_t> given,
                                            DType dtype, int64_t channels) {
  TW_ASSIGN_OR_RETURN(ZeroPoints points, ZeroPoints::Make(field, given, dtype, channels));
  for (const int32_t value : given) {
    if (value != 0 && (value < RangeOf(dtype).min || value > RangeOf(dtype).max)) {
      return Invalid(field, " holds ", value, ", which is outside ", Name(dtype));
    }
  }
  return points;
}

PipelineSite SiteOf(const TensorSpec& x, int64_t channels, const WindowAxes& window,
                    const ProductTypes& types, bool channels_last) {
  PipelineSite site{.shape = {x.shape()[0]}, .sums = types.sums, .dtype = types.result};
  for (const WindowAxis& axis : window) site.shape.push_back(axis.output);
  const int channel_axis = channels_last ? x.rank() - 1 : 1;
  site.shape.insert(site.shape.begin() + channel_axis, channels);
  site.default_axis = site.column_axis = channel_axis;
  return site;
}

bool IsPointwise(const ConvProblem& problem) {
  return problem.groups == 1 && std::ranges::all_of(problem.axes, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.pad == Padding{} && axis.output == axis.input;
         });
}

// Returns [batch, channels, positions] from a view with its channels last.
View Planes(const View& view) {
  const Dims& shape = view.shape();
  return *view.Permute({0, 4, 1, 2, 3})
              ->Reshape({shape[0], shape[4], shape[1] * shape[2] * shape[3]});
}

bool HasDensePlanes(const View& view) {
  const View planes = Planes(view);
  return planes.is_strided() && planes.strides().back() == 1;
}

// Whether a pointwise convolution should run as filters times planes, which transposes nothing.
// That puts positions across the vectors, so there must be enough of them.
bool SuitsProductOfPlanes(const ConvProblem& problem, const Cpu& cpu) {
  const int64_t plane = problem.positions() / problem.axes[0].output;
  return IsPointwise(problem) && IsFloat(problem.sums) && problem.inputs > 0 &&
         plane >= 8 * KernelsFor(cpu.isa).gemm.float32.tile_columns &&
         HasDensePlanes(problem.image.view);
}

OperatorOr PlanOnPlanes(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu) {
  const int64_t batch = problem.axes[0].output;
  TW_ASSIGN_OR_RETURN(const View filters,
                      problem.filters.view.Reshape({problem.outputs, problem.inputs})
                          ->Expand({batch, problem.outputs, problem.inputs}));
  GemmProblem product{
      .left = std::make_unique<MatrixSource>(TensorSpec{problem.filters.dtype, filters},
                                             problem.outputs, cpu.isa),
      .right = {problem.image.dtype, *Planes(problem.image.view).Permute({0, 2, 1})},
      .batch_shape = {batch},
      .left_operand = 1,
      .right_operand = 0,
      .math = problem.math};
  product.kernel = &ChooseKernel(KernelsFor(cpu.isa).gemm, problem.sums, product.right,
                                 problem.outputs, problem.math);
  return PlanGemm("pointwise", std::move(product), std::move(writer), problem.depth(), cpu);
}

OperatorOr PlanOnPatches(const ConvProblem& problem, ResultWriter writer, const Cpu& cpu) {
  const GemmKernel& kernel = ChooseKernel(KernelsFor(cpu.isa).gemm, problem.sums, problem.filters,
                                          problem.positions(), problem.math);
  GemmProblem product{.kernel = &kernel,
                      .batch_shape = {problem.groups},
                      .side_by_side = true,
                      .pack_right_once = true,
                      .left_zero_points = problem.image_zero_point,
                      .right_zero_points = problem.filter_zero_points,
                      .left_dtype = problem.image.dtype,
                      .math = problem.math};
  const bool pointwise = IsPointwise(problem) || problem.inputs == 0;
  TW_ASSIGN_OR_RETURN(View filters, problem.filters.view.Reshape(
                                        {problem.groups, problem.outputs, problem.depth()}));
  product.right = {problem.filters.dtype, std::move(filters), problem.filters.resident};

  if (problem.inputs == 0) {
    TW_ASSIGN_OR_RETURN(View nothing, View::Strided({problem.groups, problem.positions(), 0}, {}));
    product.left = std::make_unique<MatrixSource>(
        TensorSpec{problem.image.dtype, std::move(nothing)}, problem.positions(), cpu.isa);
  } else if (pointwise) {
    product.left = std::make_unique<MatrixSource>(problem.image, problem.positions(), cpu.isa);
  } else {
    // Each window meets all the filters, so large filters are worth a window beyond the cache.
    const int64_t filter_bytes = problem.outputs * problem.depth() * SizeOf(kernel.right);
    const int64_t window_bytes =
        std::max(cpu.l2_bytes / 2, std::min(filter_bytes, kMaxWindowBytes));
    const int64_t pixel_bytes = CeilDiv(problem.inputs, kernel.step_depth) * kernel.left_step_bytes;
    // However deep the patches, a window holds enough of them to fill some tiles.
    const int64_t pixels =
        std::max(window_bytes / pixel_bytes, 2 * kernel.tile_rows * problem.taps());
    product.left = std::make_unique<PatchSource>(
        ImageWindow(problem.image, problem.axes, problem.pad_byte(), cpu.isa), problem.inputs,
        pixels, cpu.isa);
  }
  return PlanGemm(pointwise ? "pointwise" : "im2col", std::move(product), std::move(writer),
                  problem.depth(), cpu);
}

}  // namespace

OperatorOr PlanConv(absl::Span<const TensorSpec> operands, const ConvOptions& options,
                    const ResultLayout& layout, const Cpu& cpu) {
  if (operands.size() < 2) return Invalid("a convolution needs two operands");
  const TensorSpec& x = operands[0];
  const TensorSpec& w = operands[1];
  if (IsBlockFormat(w.dtype))
    return Invalid("w is ", Name(w.dtype), ", which only matmul takes; dequantize it");
  TW_ASSIGN_OR_RETURN(const ProductTypes types, ResolveProductTypes({"x", x}, {"w", w}));
  TW_RETURN_IF_ERROR(CheckChannels(x, w, options));
  const bool last = options.channels_last;
  const int64_t channels = w.shape()[0];
  TW_ASSIGN_OR_RETURN(
      const WindowAxes window,
      ResolveWindow(options.window, DimSpan(x.shape()).subspan(last ? 1 : 2, x.rank() - 2),
                    DimSpan(w.shape()).subspan(2)));

  ConvProblem problem{.groups = options.groups,
                      .inputs = w.shape()[1],
                      .outputs = channels / options.groups,
                      .sums = types.sums,
                      .math = options.math};
  TW_ASSIGN_OR_RETURN(problem.image_zero_point,
                      ZeroPointsWithin("x_zero_point", {options.x_zero_point}, x.dtype, 1));
  TW_ASSIGN_OR_RETURN(problem.filter_zero_points,
                      ZeroPointsWithin("w_zero_points", options.w_zero_points, w.dtype, channels));
  PipelineSite site = SiteOf(x, channels, window, types, last);
  TW_RETURN_IF_ERROR(Annotate(CheckShape(site.shape), "the result"));
  TW_ASSIGN_OR_RETURN(Pipeline pipeline, PlanPipeline(options.stages, operands, site));
  TW_ASSIGN_OR_RETURN(ResultSpec result, LayOut(pipeline.dtype, site.shape, layout));
  if (result.tensor.view.size() == 0) return PlanEmptyProduct(result);

  problem.axes[0] = {.input = x.shape()[0], .output = x.shape()[0]};
  std::ranges::copy_backward(window, problem.axes.end());
  problem.image = {x.dtype, ChannelsLast(x.view, last)};
  TW_ASSIGN_OR_RETURN(
      View filters, ChannelsLast(w.view, false)
                        .Reshape({problem.groups, problem.outputs, problem.axes[1].kernel,
                                  problem.axes[2].kernel, problem.axes[3].kernel, problem.inputs}));
  problem.filters = {w.dtype, std::move(filters), w.resident};

  const bool planar = SuitsPlanar(problem);
  if ((planar || SuitsProductOfPlanes(problem, cpu)) &&
      HasDensePlanes(ChannelsLast(result.tensor.view, last))) {
    std::swap(site.row_axis, site.column_axis);
    TW_ASSIGN_OR_RETURN(pipeline, PlanPipeline(options.stages, operands, site));
    const auto planes = [&](const View& view) { return Planes(ChannelsLast(view, last)); };
    ResultWriter writer(std::move(pipeline), std::move(result), planes, channels, cpu.isa);
    if (planar && SuitsPlanar3x3(problem)) return PlanPlanar3x3(problem, std::move(writer), cpu);
    if (planar) return PlanPlanar(problem, std::move(writer), cpu);
    return PlanOnPlanes(problem, std::move(writer), cpu);
  }
  const auto pixels = [&](const View& view) { return ChannelsLast(view, last); };
  ResultWriter writer(std::move(pipeline), std::move(result), pixels, problem.positions(), cpu.isa);
  if (SuitsSliding(problem, cpu.isa)) return PlanSliding(problem, std::move(writer), cpu);
  if (SuitsChannelwise(problem)) return PlanChannelwise(problem, std::move(writer), cpu);
  if (const int tile = ChooseWinogradTile(problem, cpu.isa); tile > 0) {
    return PlanWinograd(problem, tile, std::move(writer), cpu);
  }
  return PlanOnPatches(problem, std::move(writer), cpu);
}

constinit const OpDefinition<ConvOptions> ConvOptions::kDefinition = {
    .name = {"conv", "A convolution in 1, 2 or 3 dimensions. w is [out, in / groups, ...kernel]."},
    .fields = [](ConvOptions& op) -> Fields {
      return {{"x"},
              {"w"},
              {"window", &op.window},
              {"groups", &op.groups},
              {"channels_last", &op.channels_last},
              {"x_zero_point", &op.x_zero_point},
              {"w_zero_points", &op.w_zero_points},
              {"stages", &op.stages},
              {"math", &op.math}};
    },
    .plan = PlanConv,
    .trace_rows =
        [](const ConvOptions& op, RowTracer& rows) {
          return rows.axis() == 0 && rows.InPlace() &&
                 rows.Stages(op.stages, op.channels_last ? -1 : 1);
        },
    // Convolutions also read channels-innermost images fastest.
    .preferred_layout =
        [](const ConvOptions& op, Specs operands) {
          return ChannelsInnermost(operands[0].rank(), op.channels_last);
        },
};

}  // namespace tilewire
