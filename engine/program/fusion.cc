// A reader joins its producer as further stages of the output pipeline. Every stage rounds as the
// op that it replaces would, so no bit changes as long as storing the producer's result would not
// have rounded it either.
#include "tilewire/engine/program/fusion.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "tilewire/engine/program/op_traits.h"

namespace tilewire {
namespace {

// Whether the result holds exactly what the pipeline's registers held.
bool StoresUnrounded(const std::vector<Stage>& stages, DType result) {
  const bool is_cast = !stages.empty() && std::holds_alternative<CastStage>(stages.back());
  return !is_cast &&
         (result == DType::kFloat32 || result == DType::kFloat64 || result == DType::kInt32);
}

// The producer's call, to which stages and their tensors can be added.
class Extension {
 public:
  explicit Extension(const Call& producer)
      : call_(producer), op_(std::make_shared<Op>(*producer.op)) {
    call_.op = op_.get();
    call_.fused_op = op_;
  }

  // Returns the position by which a stage names the tensor.
  int AddOperand(int slot, const TensorSpec& spec) {
    call_.operands.push_back(slot);
    call_.specs.push_back(spec);
    return static_cast<int>(call_.operands.size()) - 1;
  }

  void AddStage(Stage stage) { StagesOf(*op_)->push_back(std::move(stage)); }

  Call Finish() { return std::move(call_); }

 private:
  Call call_;
  std::shared_ptr<Op> op_;
};

Call WithStages(const Call& producer, const Call& map) {
  Extension extension(producer);
  for (Stage stage : *StagesOf(*map.op)) {
    if (int* operand = OperandOf(stage)) {
      *operand = extension.AddOperand(map.operands[*operand], map.specs[*operand]);
    }
    // A map's lists run along its last axis by default, but a convolution's along its channels.
    if (std::optional<int>* axis = AxisOf(stage)) *axis = axis->value_or(-1);
    extension.AddStage(std::move(stage));
  }
  return extension.Finish();
}

// A tensor that is longer than 1 on just one axis, as a bias along that axis.
std::optional<Call> WithBias(const Call& producer, int slot, TensorSpec spec) {
  const Dims shape = spec.shape();
  const auto is_long = [](int64_t length) { return length != 1; };
  if (std::ranges::count_if(shape, is_long) != 1) return std::nullopt;
  const auto* length = std::ranges::find_if(shape, is_long);
  absl::StatusOr<View> vector = spec.view.Reshape({*length});
  if (!vector.ok()) return std::nullopt;
  spec.view = *std::move(vector);
  Extension extension(producer);
  extension.AddStage(
      BiasStage{extension.AddOperand(slot, spec), static_cast<int>(length - shape.end())});
  return extension.Finish();
}

std::vector<Call> WithSum(const Call& producer, const Call& binary, int operand) {
  const BinaryOperator op = std::get<BinaryOptions>(*binary.op).op;
  const int slot = binary.operands[1 - operand];
  const TensorSpec& other = binary.specs[1 - operand];
  // Integer sums wrap in a binary op, where a pipeline would report the overflow.
  if (!IsFloat(other.dtype) || other.dtype != binary.specs[operand].dtype) return {};
  const bool adds = op == BinaryOperator::kAdd;
  if (!adds && (op != BinaryOperator::kSubtract || operand != 0)) return {};

  std::vector<Call> calls;
  if (adds) {
    if (std::optional<Call> call = WithBias(producer, slot, other)) calls.push_back(*call);
  }
  Extension extension(producer);
  extension.AddStage(AddStage{extension.AddOperand(slot, other), adds ? 1.0 : -1.0});
  calls.push_back(extension.Finish());
  return calls;
}

std::vector<Call> WithQuantize(const Call& producer, const QuantizeOptions& options) {
  const Quantization& q = options.quantization;
  if (q.scales.size() != 1 || q.zero_points.size() > 1) return {};
  Extension extension(producer);
  extension.AddStage(QuantizeStage{q.scales[0], q.zero_points.empty() ? 0 : q.zero_points[0]});
  extension.AddStage(CastStage{options.dtype});
  return {extension.Finish()};
}

std::vector<Call> WithDequantize(const Call& producer, const DequantizeOptions& options) {
  const Quantization& q = options.quantization;
  if (std::ranges::any_of(q.zero_points, [](int32_t zero) { return zero != 0; })) return {};
  Stage stage = DequantizeStage{q.scales};
  if (std::optional<int>* axis = AxisOf(stage)) *axis = q.axis.value_or(-1);
  Extension extension(producer);
  extension.AddStage(std::move(stage));
  return {extension.Finish()};
}

}  // namespace

std::vector<Call> Fusions(const Call& producer, const Step& reader, int operand,
                          int needed_results) {
  const std::vector<Stage>* stages = StagesOf(*producer.op);
  if (stages == nullptr || producer.top_k != nullptr) return {};
  const Op& op = *reader.call.op;
  if (const auto* top_k = std::get_if<TopKOptions>(&op)) {
    if (!std::holds_alternative<MatMulOptions>(*producer.op)) return {};
    Call call = producer;
    call.top_k = top_k;
    return {call};
  }

  const DType dtype = reader.call.specs[operand].dtype;
  if (std::ssize(*stages) >= kMaxStages || !StoresUnrounded(*stages, dtype)) return {};
  if (std::holds_alternative<MapOptions>(op) || std::holds_alternative<RequantizeOptions>(op)) {
    return {WithStages(producer, reader.call)};
  }
  if (std::holds_alternative<BinaryOptions>(op)) return WithSum(producer, reader.call, operand);
  const auto* quantize = std::get_if<QuantizeOptions>(&op);
  if (quantize != nullptr && dtype == DType::kFloat32 && needed_results == 1) {
    return WithQuantize(producer, *quantize);
  }
  const auto* dequantize = std::get_if<DequantizeOptions>(&op);
  if (dequantize != nullptr && dequantize->dtype == DType::kFloat32) {
    return WithDequantize(producer, *dequantize);
  }
  return {};
}

}  // namespace tilewire
