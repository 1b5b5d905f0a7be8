#include "tilewire/engine/ops/binary.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/elementwise.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/common/scales.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr const char* kOperatorNames[] = {"add", "subtract", "multiply", "divide"};

struct BinaryScales {
  OneScale a;
  OneScale b;
  OneScale result;
};

// The kernel for 8-bit operands. The result has the type of a.
struct QuantizedKernel {
  absl::Status operator()(const std::byte* const* in, std::byte* out, int64_t count) const {
    constexpr int64_t kBatch = 1024;
    alignas(kAlignment) std::array<float, kBatch> left;
    alignas(kAlignment) std::array<float, kBatch> right;
    for (int64_t first = 0; first < count; first += kBatch) {
      const int64_t batch = std::min(kBatch, count - first);
      kernels->dequantize(a_type, in[0] + first, scales.a.elements(), left.data(), batch);
      kernels->dequantize(b_type, in[1] + first, scales.b.elements(), right.data(), batch);
      kernels->binary(op, DType::kFloat32, AsBytes(left.data()), AsBytes(right.data()),
                      reinterpret_cast<std::byte*>(left.data()), batch);
      kernels->quantize(left.data(), scales.result.elements(), a_type, out + first, batch);
    }
    return absl::OkStatus();
  }

  const ElementKernels* kernels;
  BinaryOperator op;
  BinaryScales scales;
  DType a_type;
  DType b_type;
};

absl::StatusOr<std::optional<BinaryScales>> ResolveBinaryScales(DType a, DType b,
                                                                const BinaryOptions& options) {
  if (!options.a_quantization && !options.b_quantization && !options.result_quantization)
    return std::nullopt;
  if (!options.a_quantization || !options.b_quantization || !options.result_quantization) {
    return Invalid("set all of a_quantization, b_quantization and result_quantization, or none");
  }
  if (!IsByteInteger(a) || !IsByteInteger(b)) {
    return Invalid("a is ", Name(a), " and b is ", Name(b),
                   ", but quantized operands must be int8 or uint8");
  }
  BinaryScales scales;
  TW_ASSIGN_OR_RETURN(scales.a, ResolveOneScale("a_quantization", *options.a_quantization, a,
                                                ScaleUse::kDequantize));
  TW_ASSIGN_OR_RETURN(scales.b, ResolveOneScale("b_quantization", *options.b_quantization, b,
                                                ScaleUse::kDequantize));
  TW_ASSIGN_OR_RETURN(
      scales.result,
      ResolveOneScale("result_quantization", *options.result_quantization, a, ScaleUse::kQuantize));
  return scales;
}

absl::StatusOr<DType> ResultType(DType a, DType b, bool quantized) {
  if (IsFloat(a) && IsFloat(b)) return PromoteFloats(a, b);
  if (quantized || (IsInteger(a) && a == b)) return a;
  return Invalid("a is ", Name(a), " and b is ", Name(b),
                 ", but they must be floats, or integers of one type");
}

// Restates a tensor that is longer than 1 on just one axis as a bias along that axis.
std::optional<StageForm> AsBias(Specs operands, int addend) {
  const Dims& shape = operands[addend].shape();
  const auto is_long = [](int64_t length) { return length != 1; };
  if (std::ranges::count_if(shape, is_long) != 1) return std::nullopt;
  const auto* length = std::ranges::find_if(shape, is_long);
  absl::StatusOr<View> vector = operands[addend].view.Reshape({*length});
  if (!vector.ok()) return std::nullopt;
  StageForm form{{BiasStage{addend, static_cast<int>(length - shape.end())}},
                 {operands.begin(), operands.end()}};
  form.operands[addend].view = *std::move(vector);
  return form;
}

std::vector<StageForm> AsStages(const BinaryOptions& options, Specs operands, int operand) {
  const int other = 1 - operand;
  // Integer sums wrap here, where a pipeline would report the overflow.
  if (!IsFloat(operands[0].dtype) || operands[0].dtype != operands[1].dtype) return {};
  if (options.op == BinaryOperator::kMultiply) {
    return {StageForm{{MultiplyStage{other}}, {operands.begin(), operands.end()}}};
  }
  const bool adds = options.op == BinaryOperator::kAdd;
  if (!adds && (options.op != BinaryOperator::kSubtract || operand != 0)) return {};

  std::vector<StageForm> forms;
  if (std::optional<StageForm> bias = AsBias(operands, other); adds && bias.has_value()) {
    forms.push_back(*std::move(bias));
  }
  forms.push_back({{AddStage{other, adds ? 1.0 : -1.0}}, {operands.begin(), operands.end()}});
  return forms;
}

}  // namespace

OperatorOr PlanBinary(absl::Span<const TensorSpec> operands, const BinaryOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"a", "b"}));
  const TensorSpec& a = operands[0];
  const TensorSpec& b = operands[1];
  TW_ASSIGN_OR_RETURN(std::optional<BinaryScales> scales,
                      ResolveBinaryScales(a.dtype, b.dtype, options));
  TW_ASSIGN_OR_RETURN(const DType dtype, ResultType(a.dtype, b.dtype, scales.has_value()));
  const ElementKernels* kernels = &KernelsFor(cpu.isa).elements;
  if (scales.has_value()) {
    const QuantizedKernel kernel = {kernels, options.op, *scales, a.dtype, b.dtype};
    return PlanElementwise(operands, "a and b",
                           {"quantized_binary", dtype, {a.dtype, b.dtype}, dtype, kernel}, layout,
                           cpu);
  }
  const DType type = ArithmeticType(dtype);
  const auto kernel = [kernels, type, op = options.op](const std::byte* const* in, std::byte* out,
                                                       int64_t count) {
    kernels->binary(op, type, in[0], in[1], out, count);
    return absl::OkStatus();
  };
  return PlanElementwise(operands, "a and b", {"binary", dtype, {type, type}, type, kernel}, layout,
                         cpu);
}

constinit const OpDefinition<BinaryOptions> BinaryOptions::kDefinition = {
    .name = {"binary", "Element-wise arithmetic with NumPy's broadcasting."},
    .fields = [](BinaryOptions& op) -> Fields {
      return {{"a"},
              {"b"},
              {"op", Choice(op.op, kOperatorNames), kRequired},
              {"a_quantization", &op.a_quantization},
              {"b_quantization", &op.b_quantization},
              {"result_quantization", &op.result_quantization}};
    },
    .plan = PlanBinary,
    .trace_rows = [](const BinaryOptions&, RowTracer& rows) { return rows.BroadcastAll(); },
    .multiplies =
        [](const BinaryOptions& op) {
          return op.op == BinaryOperator::kMultiply && !op.result_quantization;
        },
    .preferred_layout = LikeLargestOperand,
    .as_stages = AsStages,
};

}  // namespace tilewire
