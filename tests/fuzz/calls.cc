// The targets that call the server's core: requests, programs and streams.
#include <atomic>
#include <cstdlib>
#include <iostream>
#include <map>
#include <optional>
#include <set>

#include "tilewire/tests/fuzz/damage.h"
#include "tilewire/tests/fuzz/ops.h"
#include "tilewire/tests/server/harness.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::fuzz {
namespace {

using google::protobuf::Message;
using Request = v1::ExecuteRequest;
using Response = v1::ExecuteResponse;

// A caller that gives up after being asked so many times.
class Patience final : public Cancellation {
 public:
  explicit Patience(int64_t checks) : checks_(checks) {}

  absl::Status Check() const override {
    return --checks_ < 0 ? absl::CancelledError("out of patience") : absl::OkStatus();
  }

 private:
  mutable std::atomic<int64_t> checks_;
};

std::vector<v1::Tensor*> TensorsIn(Message& message) {
  std::vector<v1::Tensor*> tensors;
  for (Message* part : AllParts(message)) {
    if (auto* tensor = dynamic_cast<v1::Tensor*>(part)) tensors.push_back(tensor);
  }
  return tensors;
}

// With TILEWIRE_FUZZ_SHOW set, prints what an input stands for.
void Show(Request request) {
  static const bool wanted = std::getenv("TILEWIRE_FUZZ_SHOW") != nullptr;
  if (!wanted) return;
  for (v1::Tensor* tensor : TensorsIn(request)) {
    if (tensor->data().size() > 16) tensor->set_data(absl::StrCat(tensor->data().size(), " bytes"));
  }
  std::cerr << request.ShortDebugString() << "\n";
}

// A fresh server with little memory. Either it takes only small calls, or it takes calls of any
// length, which are cancelled after their first few blocks.
class Server {
 public:
  explicit Server(Choices& choices)
      : endless_(choices.OneIn(8)),
        checks_(endless_ ? choices.Int(0, 12) : INT64_MAX),
        harness_([this](server::Limits& limits) {
          limits.SetMemory(12 * server::kMiB);
          if (!endless_) limits.max_operations = 2'000'000;
        }) {}

  std::optional<Response> Unary(const Request& request) {
    if (request.part_case() < Request::kMatmul) return std::nullopt;
    Show(request);
    const Patience patience(checks_);
    absl::StatusOr<Response> response = harness_.Unary(request, {.cancellation = &patience});
    return Judge(response.status()) ? std::optional(*std::move(response)) : std::nullopt;
  }

  bool UnaryBytes(server::Method method, const std::string& bytes) {
    const Patience patience(checks_);
    return Judge(harness_.UnaryBytes(method, bytes, {.cancellation = &patience}).status());
  }

  // The reply's header, with the chunks put into their tensors.
  std::optional<Response> Stream(const std::vector<Request>& requests) {
    for (const Request& request : requests) Show(request);
    Response header;
    std::map<uint32_t, std::string> received;
    const auto collect = [&](const Response& part) {
      if (part.has_chunk()) received[part.chunk().id()] += part.chunk().data();
      if (part.part_case() >= Response::kMatmul) header = part;
    };
    const Patience patience(checks_);
    if (!Judge(harness_.Stream(requests, collect, {.cancellation = &patience})))
      return std::nullopt;
    for (v1::Tensor* tensor : TensorsIn(header)) {
      if (!tensor->has_streamed()) continue;
      const std::string& data = received[tensor->streamed().id()];
      Require(std::ssize(data) == tensor->streamed().size(), "a result's chunks do not add up");
      tensor->set_data(data);
    }
    return header;
  }

 private:
  bool Judge(const absl::Status& status) {
    Require(!absl::IsInternal(status) && !absl::IsUnknown(status) && !absl::IsDataLoss(status),
            status.ToString());
    Require(status.ok() || !status.message().empty(), "a refusal does not say why");
    Require(harness_.reserved_bytes() == 0, "a call that has ended still holds memory");
    return status.ok();
  }

  bool endless_;
  int64_t checks_;
  server::Harness harness_;
};

// Node, ExplainRequest and ExecuteRequest give each op's field the same name.
template <typename To>
To Rewrapped(const Message& from, const std::string& oneof) {
  To to;
  const auto& fields = *from.GetReflection();
  const auto* field =
      fields.GetOneofFieldDescriptor(from, from.GetDescriptor()->FindOneofByName(oneof));
  if (const auto* same = field ? To::descriptor()->FindFieldByName(field->name()) : nullptr) {
    To::GetReflection()->MutableMessage(&to, same)->CopyFrom(fields.GetMessage(from, field));
  }
  return to;
}

Message& CallIn(Request& request) { return *AllParts(request).at(1); }

// The type and shape of each result, if the call can be planned.
std::map<std::string, Value> Explain(Server& server, const Request& request) {
  Request question;
  *question.mutable_explain() = Rewrapped<v1::ExplainRequest>(request, "part");
  std::map<std::string, Value> results;
  if (const std::optional<Response> answer = server.Unary(question)) {
    for (const auto& [name, tensor] : answer->explain().results()) {
      results[name] = {wire::FromProto(tensor.dtype()).value(),
                       wire::ToDims(tensor.layout().shape()), name};
    }
  }
  return results;
}

Request DrawCall(Choices& choices, Server& server) {
  if (choices.OneIn(16)) {
    Request request;
    const Value value =
        DrawOperand(choices, choices.Pick({v1::Node::kPack, v1::Node::kDequantize}));
    *request.mutable_put_tensor()->mutable_tensor() = DrawTensor(choices, value);
    return request;
  }
  const v1::Node::OpCase kind = DrawOpKind(choices, /*any=*/false);
  auto request = Rewrapped<Request>(DrawOp(choices, kind, DrawOperand(choices, kind)), "op");
  if (!choices.OneIn(3)) return request;
  for (const auto& [name, result] : Explain(server, request)) {
    Message& call = CallIn(request);
    call.GetReflection()
        ->MutableMessage(&call, call.GetDescriptor()->FindFieldByName("result"))
        ->CopyFrom(DrawResultOptions(choices, result.shape));
  }
  return request;
}

void AddOutput(const std::string& name, v1::Program& program) {
  v1::Output& output = *program.add_outputs();
  output.set_name(name);
  output.mutable_value()->set_name(name);
}

// Grows a graph node by node, and asks the server for the shape of each. Those it refuses go.
Request DrawRun(Choices& choices, Server& server) {
  Request request;
  v1::Program& program = *request.mutable_run()->mutable_program();
  v1::Node::OpCase kind = DrawOpKind(choices, /*any=*/true);
  std::vector<Value> values = {DrawOperand(choices, kind)};
  (*request.mutable_run()->mutable_inputs())["x"] = DrawTensor(choices, values[0]);
  v1::Input& input = *program.add_inputs();
  input.set_name(values[0].name = "x");
  input.set_dtype(wire::ToProto(values[0].dtype));
  input.mutable_shape()->Resize(static_cast<int>(values[0].shape.size()), -1);

  for (int left = choices.Index(6); left >= 0; --left) {
    const std::string name = absl::StrCat(program.nodes_size());
    const Value& x = choices.OneIn(4) ? values[choices.Index(std::ssize(values))] : values.back();
    v1::Node& node = *program.add_nodes() = DrawOp(choices, kind, x, values);
    node.set_name(name);
    AddOutput(name, program);
    const std::map<std::string, Value> results = Explain(server, request);
    program.clear_outputs();
    results.empty() ? program.mutable_nodes()->RemoveLast() : values.push_back(results.at(name));
    // These two are what fusion looks for.
    kind = choices.OneIn(3) ? choices.Pick({v1::Node::kMap, v1::Node::kBinary})
                            : DrawOpKind(choices, /*any=*/true);
  }
  for (const Value& value : values) {
    if (&value != &values.back() && !choices.OneIn(6)) continue;
    AddOutput(value.name, program);
    if (!choices.OneIn(4)) continue;
    (*request.mutable_run()->mutable_results())[value.name] =
        DrawResultOptions(choices, value.shape);
  }
  request.mutable_run()->set_profile(choices.OneIn(8));
  return request;
}

void MaybeDamage(Choices& choices, Request& request) {
  for (int count = choices.Pick({0, 0, 0, 1, 1, 3}); count > 0; --count) {
    DamageField(choices, CallIn(request));
  }
}

// Requires the same layouts and bits, unless a call failed.
void RequireSameResults(std::optional<Response> a, std::optional<Response> b) {
  if (!a || !b) return;
  const auto results = [](Response& response) {
    std::multiset<std::string> serialized;
    for (const v1::Tensor* tensor : TensorsIn(response))
      serialized.insert(tensor->SerializeAsString());
    return serialized;
  };
  Require(results(*a) == results(*b), "one call gave two different results");
}

// The header, and then the larger tensors in chunks.
std::vector<Request> CutIntoChunks(Choices& choices, Request header) {
  std::vector<Request> messages(1);
  uint32_t id = 0;
  for (v1::Tensor* tensor : TensorsIn(header)) {
    if (!tensor->has_data() || choices.OneIn(4)) continue;
    const std::string data = tensor->data();
    tensor->mutable_streamed()->set_id(++id);
    tensor->mutable_streamed()->set_size(std::ssize(data));
    const size_t size = data.size() / choices.Int(1, 5) + 1;
    for (size_t at = 0; at < data.size(); at += size) {
      v1::Chunk& chunk = *messages.emplace_back().mutable_chunk();
      chunk.set_id(id);
      chunk.set_data(data.substr(at, size));
    }
  }
  messages.front() = std::move(header);
  return messages;
}

void DamageStream(Choices& choices, std::vector<Request>& messages) {
  const auto at = messages.begin() + choices.Index(std::ssize(messages));
  switch (choices.Index(5)) {
    case 0:
      messages.erase(at);
      return;
    case 1:
      return messages.push_back(Request(*at));
    case 2:
      return at->Swap(&messages.back());
    case 3:
      return DamageField(choices, *at);
    default:
      if (at->part_case() == Request::PART_NOT_SET) return;
      // As an unknown field, the bytes are sent as they are.
      std::string bytes = CallIn(*at).SerializeAsString();
      DamageBytes(choices, bytes);
      const int number = at->part_case();
      at->Clear();
      Request::GetReflection()->MutableUnknownFields(&*at)->AddLengthDelimited(number, bytes);
  }
}

// Reads back, lists and deletes what a PutTensor stored.
void UseStore(Choices& choices, Server& server, const v1::TensorInfo& stored) {
  Request request;
  request.mutable_get_tensor()->set_handle(stored.handle());
  *request.mutable_get_tensor()->mutable_result() =
      DrawResultOptions(choices, wire::ToDims(stored.shape()));
  MaybeDamage(choices, request);
  server.Unary(request);
  request.mutable_list_tensors();
  MaybeDamage(choices, request);
  server.Unary(request);
  request.mutable_delete_tensor()->set_handle(stored.handle());
  server.Unary(request);
}

}  // namespace

bool FuzzRequest(Bytes bytes) {
  Choices choices(bytes);
  Server server(choices);
  if (choices.OneIn(16)) {
    const auto method = static_cast<server::Method>(choices.Index(server::kMethods.size() - 1));
    return server.UnaryBytes(method, choices.Rest());
  }
  Request request = DrawCall(choices, server);
  if (choices.OneIn(8)) {
    std::string serialized = CallIn(request).SerializeAsString();
    DamageBytes(choices, serialized);
    return server.UnaryBytes(static_cast<server::Method>(request.part_case() - Request::kMatmul),
                             serialized);
  }
  MaybeDamage(choices, request);
  const std::optional<Response> response = server.Unary(request);
  if (response && response->has_put_tensor()) {
    UseStore(choices, server, response->put_tensor().tensor());
  }
  // The second call finds a plan, packed weights and used buffers.
  if (choices.OneIn(4)) RequireSameResults(response, server.Unary(request));
  return response.has_value();
}

bool FuzzProgram(Bytes bytes) {
  Choices choices(bytes);
  Server server(choices);
  Request request = DrawRun(choices, server);
  MaybeDamage(choices, request);
  const std::optional<Response> response = server.Unary(request);
  if (!choices.OneIn(3)) return response.has_value();

  Request load;
  *load.mutable_load_program()->mutable_program() = request.run().program();
  if (const std::optional<Response> loaded = server.Unary(load)) {
    request.mutable_run()->set_handle(loaded->load_program().handle());
    server.Unary(request);
  }
  return response.has_value();
}

bool FuzzStream(Bytes bytes) {
  Choices choices(bytes);
  Server server(choices);
  const Request request = choices.OneIn(6) ? DrawRun(choices, server) : DrawCall(choices, server);
  std::vector<Request> messages = CutIntoChunks(choices, request);
  const int faults = choices.Pick({0, 0, 1, 1, 3});
  for (int i = 0; i < faults && !messages.empty(); ++i) DamageStream(choices, messages);
  const std::optional<Response> response = server.Stream(messages);
  if (faults == 0) RequireSameResults(response, server.Unary(request));
  return response.has_value();
}

}  // namespace tilewire::fuzz
