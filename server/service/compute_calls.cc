// Takes a requested task through execution, and puts its results into the reply.
#include "tilewire/server/service/compute_calls.h"

#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/execution/computation.h"
#include "tilewire/server/service/programs.h"
#include "tilewire/server/service/read_task.h"
#include "tilewire/wire/protobuf_versions.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

void DescribeSteps(const Plan& plan, absl::Span<const double> seconds,
                   google::protobuf::RepeatedPtrField<v1::StepInfo>& out) {
  for (StepDescription& step : plan.DescribeSteps()) {
    const auto index = static_cast<size_t>(out.size());
    v1::StepInfo& info = *out.Add();
    for (std::string& node : step.nodes) {
      if (!node.empty()) info.add_nodes(std::move(node));
    }
    info.set_op(step.op);
    info.set_algorithm(step.algorithm);
    info.set_operations(step.operations);
    if (index < seconds.size()) info.set_seconds(seconds[index]);
  }
}

class ComputeCall {
 public:
  ComputeCall(RequestedTask requested, Call& call, Exchange& exchange)
      : requested_(std::move(requested)), call_(call), exchange_(exchange) {}

  // `respond` fills in the response with the help of Deliver. For a result that is sent in slabs,
  // it is called before the run.
  absl::Status Run(absl::FunctionRef<void()> respond) {
    TW_RETURN_IF_ERROR(computation_.CheckAndPlan());
    TW_ASSIGN_OR_RETURN(const int64_t reply_bytes, CheckReply());
    const bool in_slabs = exchange_.can_send_early() && !IsValues(0) && computation_.CutIntoSlabs();
    TW_RETURN_IF_ERROR(Admit(reply_bytes));
    if (in_slabs) {
      respond();
      return computation_.RunWhileSending([&](int64_t bytes) { return exchange_.SendUpTo(bytes); });
    }
    TW_RETURN_IF_ERROR(computation_.Run());
    respond();
    return absl::OkStatus();
  }

  absl::Status Finish() {
    return exchange_.Finish([this](v1::CallInfo& info) { Describe(info); });
  }

  void Deliver(size_t index, v1::Tensor& tensor) const {
    const Result& result = task_.results[index];
    DescribeTensor(planned(index).tensor, result.layout, tensor);
    if (result.is_shared()) {
      *tensor.mutable_shared() = requested_.places[index]->shared();
    } else if (IsValues(index)) {
      DeliverNumbers(index, *tensor.mutable_values());
    } else {
      exchange_.Attach(tensor, {result.data(), static_cast<size_t>(planned(index).bytes)},
                       result.buffer);
    }
  }

  template <typename Number>
  void DeliverNumbers(size_t index, google::protobuf::RepeatedField<Number>& numbers) const {
    const DType dtype = planned(index).tensor.dtype;
    const std::byte* storage = task_.results[index].data();
    numbers.Reserve(static_cast<int>(planned(index).bytes / SizeOf(dtype)));
    for (int64_t offset = 0; offset < planned(index).bytes; offset += SizeOf(dtype)) {
      numbers.Add(static_cast<Number>(ToDouble(DecodeScalar(storage + offset, dtype))));
    }
  }

  const Graph& graph() const { return *task_.program->graph; }
  const std::string& kept_program() const { return kept_program_; }

 private:
  const ResultSpec& planned(size_t index) const {
    return computation_.plan().info().results[index];
  }

  bool IsValues(size_t index) const {
    return requested_.answers_in_values && !task_.results[index].is_shared() &&
           !IsBlockFormat(planned(index).tensor.dtype);
  }

  // Returns the memory that the reply needs besides the results' buffers.
  absl::StatusOr<int64_t> CheckReply() const {
    int64_t data_bytes = 0;
    int64_t value_bytes = 0;
    for (size_t i = 0; i < task_.results.size(); ++i) {
      const ResultSpec& spec = planned(i);
      if (IsValues(i)) {
        const int64_t count = spec.bytes / SizeOf(spec.tensor.dtype);
        value_bytes = SaturatingSum(value_bytes, count * SizeOf(DType::kFloat64));
      } else if (!task_.results[i].is_shared()) {
        data_bytes = SaturatingSum(data_bytes, spec.bytes);
      }
    }
    // Numbers are held by the message, and again once it is serialized.
    const int64_t reply_bytes = SaturatingSum(value_bytes, value_bytes);
    // What could not be held at all is refused for that, when the call is admitted.
    if (SaturatingSum(data_bytes, reply_bytes) <= call_.resources.budget.capacity()) {
      TW_RETURN_IF_ERROR(exchange_.CheckReplySize(data_bytes, value_bytes));
    }
    return reply_bytes;
  }

  absl::Status Admit(int64_t bytes) {
    const v1::Program* program = requested_.program_to_keep;
    std::span<const Input> constants;
    if (program != nullptr) {
      constants = std::span(task_.inputs).subspan(static_cast<size_t>(program->inputs_size()));
      TW_ASSIGN_OR_RETURN(
          const int64_t program_bytes,
          BytesToStoreProgram(constants, exchange_.request_cost(), call_.resources.store));
      bytes = SaturatingSum(bytes, program_bytes);
    }
    const auto fill = [this] { return FillInputs(task_.inputs, requested_.sources, exchange_); };
    TW_ASSIGN_OR_RETURN(memory_, computation_.Admit(bytes, fill));
    if (program == nullptr) return absl::OkStatus();
    TW_ASSIGN_OR_RETURN(
        const Store::Insertion insertion,
        StoreProgram(*program, constants, exchange_.request_cost(), memory_, call_));
    kept_program_ = insertion.resident->content().handle;
    return absl::OkStatus();
  }

  void Describe(v1::CallInfo& info) {
    info.set_request_id(call_.request_id);
    info.set_algorithm(computation_.algorithm());
    info.set_isa(Name(call_.resources.cpu.isa));
    info.set_operations(call_.record.operations);
    info.set_batch_size(call_.record.batch_size);
    // In a request, the program comes before the inputs.
    for (const bool constant : {true, false}) {
      for (size_t i = 0; i < task_.inputs.size(); ++i) {
        const Source& source = requested_.sources[i];
        if (source.constant != constant || !source.tensor->keep()) continue;
        info.add_kept(task_.inputs[i].resident->content().handle);
      }
    }
    if (call_.record.model != nullptr) info.set_model_version(call_.record.model->id().version);
    if (exchange_.request().run().profile()) {
      DescribeSteps(computation_.plan(), computation_.step_seconds(), *info.mutable_steps());
    }

    PhaseTimer& phases = call_.record.phases;
    phases.Update();
    info.set_decode_seconds(phases.seconds(Phase::kDecode));
    info.set_queue_seconds(phases.seconds(Phase::kQueue));
    info.set_compute_seconds(phases.seconds(Phase::kCompute));
    info.set_encode_seconds(phases.seconds(Phase::kEncode));
  }

  RequestedTask requested_;
  Task& task_ = requested_.task;
  Call& call_;
  Exchange& exchange_;
  Computation computation_{call_, task_};
  Reservation memory_;
  std::string kept_program_;
};

void Respond(const ComputeCall& computed, Exchange& exchange) {
  const v1::ExecuteRequest& request = exchange.request();
  if (request.has_run()) {
    v1::RunResponse& response = *exchange.response().mutable_run();
    const std::vector<Output>& outputs = computed.graph().outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      computed.Deliver(i, (*response.mutable_outputs())[outputs[i].name]);
    }
    response.set_handle(computed.kept_program());
    return;
  }
  computed.Deliver(0, exchange.response_result());
  if (!request.has_quantize()) return;
  const v1::Quantization& asked = request.quantize().quantization();
  v1::Quantization& used = *exchange.response().mutable_quantize()->mutable_quantization();
  computed.DeliverNumbers(1, *used.mutable_scales());
  computed.DeliverNumbers(2, *used.mutable_zero_points());
  if (asked.has_axis()) used.set_axis(asked.axis());
}

}  // namespace

absl::Status Compute(Call& call, Exchange& exchange) {
  TW_ASSIGN_OR_RETURN(RequestedTask requested,
                      ReadTask(Submessage(exchange.request(), exchange.request().part_case()),
                               Purpose::kCompute, call, exchange));
  ComputeCall computed(std::move(requested), call, exchange);
  TW_RETURN_IF_ERROR(computed.Run([&] { Respond(computed, exchange); }));
  return computed.Finish();
}

absl::Status GetMaterialized(Call& call, Exchange& exchange) {
  const v1::GetTensorRequest& request = exchange.request().get_tensor();
  auto& materialize = *wire::NewMessage<v1::MaterializeRequest>(request.GetArena());
  materialize.mutable_x()->set_handle(request.handle());
  *materialize.mutable_result() = request.result();
  TW_ASSIGN_OR_RETURN(RequestedTask requested,
                      ReadTask(materialize, Purpose::kCompute, call, exchange));
  ComputeCall computed(std::move(requested), call, exchange);
  TW_RETURN_IF_ERROR(computed.Run([&] { Respond(computed, exchange); }));
  return exchange.Finish();
}

absl::Status Explain(Call& call, Exchange& exchange) {
  v1::ExplainRequest& request = *exchange.request().mutable_explain();
  if (request.call_case() == v1::ExplainRequest::CALL_NOT_SET) {
    return Invalid("explain: the request holds no call that this server knows");
  }
  TW_ASSIGN_OR_RETURN(
      const RequestedTask requested,
      ReadTask(Submessage(request, request.call_case()), Purpose::kExplain, call, exchange));
  call.record.model = nullptr;  // A plan is no call of the model.
  const Task& task = requested.task;
  TW_ASSIGN_OR_RETURN(const PlanPtr plan, PlanTask(task, call));
  // The text is held here, by the message and by its serialized form.
  constexpr int64_t kTextPerPlanByte = 8;
  TW_ASSIGN_OR_RETURN(const Reservation memory,
                      call.Reserve(kTextPerPlanByte * plan->bytes(), plan->bytes()));

  Explanation explanation = plan->plan().Explain();
  v1::ExplainResponse& response = *exchange.response().mutable_explain();
  response.set_text(std::move(explanation.text));
  response.set_scratch_bytes(plan->info().workspace_bytes);
  response.set_isa(Name(call.resources.cpu.isa));
  DescribeSteps(plan->plan(), {}, *response.mutable_steps());
  for (ViewDescription& view : explanation.views) {
    v1::ViewInfo& info = *response.add_views();
    info.set_operand(std::move(view.operand));
    info.set_kind(Name(view.kind));
    info.set_index_expression(std::move(view.index_expression));
  }
  for (size_t i = 0; i < task.results.size(); ++i) {
    DescribeTensor(plan->info().results[i].tensor, task.results[i].layout,
                   (*response.mutable_results())[task.program->graph->outputs[i].name]);
  }
  return exchange.Finish();
}

void DescribeTensor(const TensorSpec& spec, const ResultLayout& layout, v1::Tensor& tensor) {
  tensor.set_dtype(wire::ToProto(spec.dtype));
  *tensor.mutable_layout() = wire::ToLayout(spec.shape(), layout);
}

}  // namespace tilewire::server
