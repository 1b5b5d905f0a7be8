// Checks and converts the options of connections and ops.
#include "tilewire/cli/op_options.h"

#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "tilewire/cli/npy.h"
#include "tilewire/cli/operands.h"
#include "tilewire/cli/values.h"
#include "tilewire/client/internal/files.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::cli {
namespace {

// One line of a server's token file serves too: the token is its last word.
absl::StatusOr<std::string> ReadToken(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const std::string source, InputPath(path));
  TW_ASSIGN_OR_RETURN(const std::string text, internal::ReadText(source));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return Invalid(path, ": the file is UTF-16; save it as UTF-8");
  }
  const std::vector<std::string> lines =
      absl::StrSplit(internal::TrimToken(text), '\n', absl::SkipWhitespace());
  if (lines.size() != 1) return Invalid(path, ": it has ", lines.size(), " lines, not one token");
  const std::vector<std::string> words =
      absl::StrSplit(lines[0], absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
  return words.back();
}

absl::StatusOr<std::optional<TensorView>> OpenIfGiven(const Client& client,
                                                      const std::string& source) {
  if (source.empty()) return std::nullopt;
  TW_ASSIGN_OR_RETURN(TensorView view, OpenOperand(client, {.source = source}));
  return view;
}

absl::Status ReadFloatStages(const Client& client, const PipelineArguments& p,
                             ProductOptions& options) {
  options.alpha = p.alpha;
  TW_ASSIGN_OR_RETURN(options.bias, OpenIfGiven(client, p.bias));
  options.bias_axis = p.bias_axis;
  TW_ASSIGN_OR_RETURN(options.add, OpenIfGiven(client, p.add));
  options.beta = p.beta;
  options.activation = ParseActivation(p.activation);
  if (!p.activation.empty() && !options.activation) {
    return BadValue("--activation", p.activation, "one of those that --help lists");
  }
  options.slope = p.slope.value_or(options.slope);
  if (p.clamp.empty()) return absl::OkStatus();
  TW_ASSIGN_OR_RETURN(const std::vector<double> bounds, ParseReals("--clamp", p.clamp));
  if (bounds.size() != 2) return BadValue("--clamp", p.clamp, "LOW,HIGH");
  options.clamp = ClampStage{bounds[0], bounds[1]};
  return absl::OkStatus();
}

// With --like, the activation becomes bounds and is taken out of `options`.
absl::StatusOr<Requantize> ReadScales(const RequantizeArguments& r, ProductOptions& options) {
  const DType dtype = options.out_dtype.value_or(DType::kInt8);
  if (!r.scales.empty()) {
    TW_ASSIGN_OR_RETURN(std::vector<double> scales, ParseReals("--scale", r.scales));
    return Requantize{std::move(scales), r.zero_point, dtype};
  }
  if (!r.multipliers.empty()) {
    TW_ASSIGN_OR_RETURN(std::vector<int32_t> multipliers,
                        ParseIntegers("--multiplier", r.multipliers));
    TW_ASSIGN_OR_RETURN(std::vector<int32_t> exponents, ParseIntegers("--exponent", r.exponents));
    return Requantize::Fixed(std::move(multipliers), std::move(exponents), r.zero_point, dtype);
  }
  const std::optional<Runtime> runtime = ParseRuntime(r.like);
  if (!runtime) return BadValue("--like", r.like, "gemmlowp, tflite or onnxruntime");
  TW_ASSIGN_OR_RETURN(std::vector<double> weights, ParseReals("--weight-scale", r.weight_scales));
  return Requantize::Like(*runtime,
                          {r.input_scale, std::move(weights), r.output_scale, r.zero_point, dtype,
                           std::exchange(options.activation, std::nullopt)});
}

absl::Status ReadRequantize(const PipelineArguments& p, ProductOptions& options) {
  const RequantizeArguments& r = p.requantize;
  if (r.scales.empty() && r.multipliers.empty() && r.like.empty()) {
    if (r.zero_point == 0 && r.rounding.empty() && !r.min && !r.max) return absl::OkStatus();
    return Invalid(
        "--zero-point, --rounding, --min and --max need --scale, --multiplier or --like");
  }
  TW_ASSIGN_OR_RETURN(Requantize requantize, ReadScales(r, options));
  if (!r.rounding.empty()) {
    const std::optional<Rounding> rounding = ParseRounding(r.rounding);
    if (!rounding) return BadValue("--rounding", r.rounding, "float, double or single");
    requantize.rounding = *rounding;
  }
  if (r.min) requantize.min = r.min;
  if (r.max) requantize.max = r.max;
  requantize.axis = p.scale_axis;
  options.requantize = std::move(requantize);
  return absl::OkStatus();
}

// These follow the other stages, so a clamp moves behind them, where gemmlowp has it.
absl::Status ReadGemmlowpStages(const PipelineArguments& p, ProductOptions& options) {
  if (!p.integer_multipliers.empty()) {
    IntegerScaleStage scale{.shift = p.integer_shift, .axis = p.scale_axis};
    TW_ASSIGN_OR_RETURN(scale.multipliers,
                        ParseIntegers("--integer-multiplier", p.integer_multipliers));
    TW_ASSIGN_OR_RETURN(scale.offsets, ParseIntegers("--integer-offset", p.integer_offsets));
    if (scale.offsets.empty()) scale.offsets = {0};
    options.stages.emplace_back(std::move(scale));
  }
  if (!p.fixed_point_tanh.empty()) {
    TW_ASSIGN_OR_RETURN(const std::vector<int32_t> tanh,
                        ParseIntegers("--fixed-point-tanh", p.fixed_point_tanh));
    if (tanh.size() != 2)
      return BadValue("--fixed-point-tanh", p.fixed_point_tanh, "ZERO,AMPLITUDE");
    options.stages.emplace_back(FixedPointTanhStage{tanh[0], tanh[1]});
  }
  if (!options.stages.empty() && options.clamp) {
    options.stages.emplace_back(*options.clamp);
    options.clamp.reset();
  }
  if (!p.truncate) return absl::OkStatus();
  if (!options.out_dtype) return Invalid("--truncate needs --out-dtype");
  options.stages.emplace_back(CastStage{*options.out_dtype, /*truncate=*/true});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ClientOptions> ToClientOptions(const ConnectionArguments& c) {
  ClientOptions options{.token = c.token, .shared_memory = !c.no_shared_memory};
  options.retries = c.retries.value_or(options.retries);
  if (!c.token_file.empty()) {
    TW_ASSIGN_OR_RETURN(options.token, Annotate(ReadToken(c.token_file), "--token-file"));
  }
  if (!c.timeout.empty()) {
    TW_ASSIGN_OR_RETURN(options.timeout, ParseTime("--timeout", c.timeout));
  }
  if (c.tls || !(c.tls_ca + c.tls_cert + c.tls_key + c.tls_server_name).empty()) {
    options.tls = {c.tls_ca, c.tls_cert, c.tls_key, c.tls_server_name};
  }
  return options;
}

absl::StatusOr<ProductOptions> ToProductOptions(const Client& client, const Arguments& arguments) {
  const PipelineArguments& p = arguments.pipeline;
  ProductOptions options;
  TW_ASSIGN_OR_RETURN(options.a_zero_points,
                      ParseIntegers("the first zero point", arguments.first.zero_points));
  TW_ASSIGN_OR_RETURN(options.b_zero_points,
                      ParseIntegers("the second zero point", arguments.second.zero_points));
  if (!p.dequantize.empty()) {
    TW_ASSIGN_OR_RETURN(std::vector<double> scales, ParseReals("--dequantize", p.dequantize));
    options.dequantize = DequantizeStage{std::move(scales), p.scale_axis};
  }
  if (!p.out_dtype.empty()) {
    TW_ASSIGN_OR_RETURN(options.out_dtype,
                        ParseDTypeOr("--out-dtype", p.out_dtype, DType::kFloat32));
  }
  if (p.math == "fast") {
    options.math = Math::kFast;
  } else if (!p.math.empty() && p.math != "strict") {
    return BadValue("--math", p.math, "strict or fast");
  }
  TW_RETURN_IF_ERROR(ReadFloatStages(client, p, options));
  TW_RETURN_IF_ERROR(ReadRequantize(p, options));
  TW_RETURN_IF_ERROR(ReadGemmlowpStages(p, options));
  return options;
}

absl::StatusOr<Convolution> ToConvolution(const ConvArguments& conv) {
  Convolution result{.groups = conv.groups, .channels_last = conv.channels_last};
  TW_ASSIGN_OR_RETURN(result.strides, ParseDims("--strides", conv.strides));
  TW_ASSIGN_OR_RETURN(result.dilations, ParseDims("--dilations", conv.dilations));
  if (conv.pads == "same_upper") {
    result.auto_pad = AutoPad::kSameUpper;
  } else if (conv.pads == "same_lower") {
    result.auto_pad = AutoPad::kSameLower;
  } else if (conv.pads != "valid") {
    TW_ASSIGN_OR_RETURN(result.pads, ParsePads("--pads", conv.pads));
  }
  return result;
}

absl::StatusOr<Quantization> ToQuantization(const QuantizationArguments& quantization) {
  Quantization result{.axis = quantization.axis};
  TW_ASSIGN_OR_RETURN(result.scales, ParseReals("--scale", quantization.scales));
  TW_ASSIGN_OR_RETURN(result.zero_points, ParseIntegers("--zero-point", quantization.zero_points));
  return result;
}

}  // namespace tilewire::cli
