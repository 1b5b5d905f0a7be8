#include "tilewire/engine/ops/binary.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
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

// The operand that cells should suit besides the result: one that lies across the result's order.
const View* Crosswise(const View& a, const View& b) {
  return Broadcasts(a) || std::ranges::is_sorted(MemoryOrder(a)) ? &b : &a;
}

class BinaryArithmetic final : public CellOperator {
 public:
  // `a`, `b` and `y` have the result's shape, permuted to the order of its memory.
  BinaryArithmetic(BinaryOperator op, const TensorSpec& a, const TensorSpec& b, const TensorSpec& y,
                   std::optional<BinaryScales> scales, const ResultSpec& result, const Cpu& cpu)
      : CellOperator(scales.has_value() ? "quantized_binary" : "binary", {&result, 1},
                     y.view.size()),
        kernels_(&KernelsFor(cpu.isa).elements),
        op_(op),
        scales_(std::move(scales)),
        a_type_(ArithmeticType(y.dtype)),
        b_type_(scales_.has_value() ? b.dtype : a_type_),
        grid_(y.shape(), kCellElements, Crosswise(a.view, b.view)),
        a_(a, a_type_, grid_.capacity(), cpu.isa, scratch_layout()),
        b_(b, b_type_, grid_.capacity(), cpu.isa, scratch_layout()),
        y_(y, a_type_, grid_.capacity(), cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), y.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      const std::byte* const a = a_.Read(run.operands[0].data, cell, scratch);
      const std::byte* const b = b_.Read(run.operands[1].data, cell, scratch);
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      if (scales_.has_value()) {
        CombineQuantized(*scales_, a, b, y, cell.count());
      } else {
        kernels_->binary(op_, a_type_, a, b, y, cell.count());
      }
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  void CombineQuantized(const BinaryScales& scales, const std::byte* a, const std::byte* b,
                        std::byte* y, int64_t count) const {
    constexpr int64_t kBatch = 1024;
    alignas(kAlignment) std::array<float, kBatch> left;
    alignas(kAlignment) std::array<float, kBatch> right;
    for (int64_t first = 0; first < count; first += kBatch) {
      const int64_t batch = std::min(kBatch, count - first);
      kernels_->dequantize(a_type_, a + first, scales.a.elements(), left.data(), batch);
      kernels_->dequantize(b_type_, b + first, scales.b.elements(), right.data(), batch);
      kernels_->binary(op_, DType::kFloat32, AsBytes(left.data()), AsBytes(right.data()),
                       reinterpret_cast<std::byte*>(left.data()), batch);
      kernels_->quantize(left.data(), scales.result.elements(), a_type_, y + first, batch);
    }
  }

  const ElementKernels* kernels_;
  BinaryOperator op_;
  std::optional<BinaryScales> scales_;
  // The types in which the kernels see the operands. The result has the type of a.
  DType a_type_;
  DType b_type_;
  Grid grid_;
  CellIo a_;
  CellIo b_;
  CellIo y_;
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
  const int addend = 1 - operand;
  // Integer sums wrap here, where a pipeline would report the overflow.
  if (!IsFloat(operands[0].dtype) || operands[0].dtype != operands[1].dtype) return {};
  const bool adds = options.op == BinaryOperator::kAdd;
  if (!adds && (options.op != BinaryOperator::kSubtract || operand != 0)) return {};

  std::vector<StageForm> forms;
  if (std::optional<StageForm> bias = AsBias(operands, addend); adds && bias.has_value()) {
    forms.push_back(*std::move(bias));
  }
  forms.push_back({{AddStage{addend, adds ? 1.0 : -1.0}}, {operands.begin(), operands.end()}});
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
  TW_ASSIGN_OR_RETURN(const Dims shape, Annotate(BroadcastShapes(a.shape(), b.shape()), "a and b"));
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(dtype, shape, layout));
  TW_ASSIGN_OR_RETURN(const View a_view, a.view.Expand(shape));
  TW_ASSIGN_OR_RETURN(const View b_view, b.view.Expand(shape));

  const Dims order = MemoryOrder(result.tensor.view);
  return std::make_unique<BinaryArithmetic>(
      options.op, Permuted({a.dtype, a_view}, order), Permuted({b.dtype, b_view}, order),
      Permuted(result.tensor, order), std::move(scales), result, cpu);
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
    .trace_rows = [](const BinaryOptions&,
                     RowTracer& rows) { return rows.Broadcast(0) && rows.Broadcast(1); },
    .preferred_layout = LikeLargestOperand,
    .as_stages = AsStages,
};

}  // namespace tilewire
