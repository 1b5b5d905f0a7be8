// The targets that call the server: requests, programs, streams and batches.
#include <algorithm>
#include <map>

#include "tilewire/tests/fuzz/damage.h"
#include "tilewire/tests/fuzz/ops.h"
#include "tilewire/tests/fuzz/server.h"
#include "tilewire/tests/fuzz/shared_memory.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::fuzz {
namespace {

using google::protobuf::Message;

// Most servers take only small calls. Some take calls of any length and cancel them early, and some
// take middling calls on several threads.
Server::Options DrawServer(Choices& choices) {
  Server::Options options;
  if (choices.OneIn(12)) {
    options = {.threads = choices.Pick({2, 3, 4}),
               .memory = 64 * server::kMiB,
               .max_operations = 20'000'000};
  }
  if (choices.OneIn(8)) {
    options.max_operations = server::Limits().max_operations;
    options.checks = choices.Int(0, 12);
  }
  return options;
}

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

// The type and shape of each result, if the call can be planned.
std::map<std::string, Value> Explain(Server& server, const Request& request) {
  Request question;
  *question.mutable_explain() = Rewrapped<v1::ExplainRequest>(request, "part");
  std::map<std::string, Value> results;
  if (const Reply answer = server.Unary(question); answer.ok()) {
    for (const auto& [name, tensor] : answer->explain().results()) {
      results[name] = {wire::FromProto(tensor.dtype()).value(),
                       wire::ToDims(tensor.layout().shape()), name};
    }
  }
  return results;
}

// The op that a call or a program starts with, and its first operand.
struct Start {
  v1::Node::OpCase kind;
  Value x;
};

// A server of several threads gets an operand that is large enough to be shared among them.
Start DrawStart(Choices& choices, Server& server, bool any_op) {
  Start start = {DrawOpKind(choices, any_op)};
  start.x = DrawOperand(choices, start.kind);
  if (server.resources().cpu.threads > 1) {
    const bool has_weights = start.kind == v1::Node::kMatmul || start.kind == v1::Node::kConv;
    Enlarge(choices, has_weights ? choices.Pick({4'000, 16'000}) : 132'000, start.x);
  }
  return start;
}

Request DrawOpCall(Choices& choices, Server& server, const Start& start) {
  auto request = Rewrapped<Request>(DrawOp(choices, start.kind, start.x), "op");
  if (!choices.OneIn(3)) return request;
  for (const auto& [name, result] : Explain(server, request)) {
    *FieldOf<v1::ResultOptions>(CallIn(request), "result") =
        DrawResultOptions(choices, result.shape);
  }
  return request;
}

Request DrawCall(Choices& choices, Server& server) {
  if (!choices.OneIn(16)) {
    return DrawOpCall(choices, server, DrawStart(choices, server, /*any_op=*/false));
  }
  Request request;
  const Value value = DrawOperand(choices, choices.Pick({v1::Node::kPack, v1::Node::kDequantize}));
  *request.mutable_put_tensor()->mutable_tensor() = DrawTensor(choices, value);
  return request;
}

void AddOutput(const std::string& name, v1::Program& program) {
  v1::Output& output = *program.add_outputs();
  output.set_name(name);
  output.mutable_value()->set_name(name);
}

// Grows a graph node by node, and asks the server for the shape of each. Those it refuses go.
Request DrawRun(Choices& choices, Server& server, const Start& start) {
  Request request;
  v1::Program& program = *request.mutable_run()->mutable_program();
  v1::Node::OpCase kind = start.kind;
  std::vector<Value> values = {start.x};
  (*request.mutable_run()->mutable_inputs())["x"] = DrawTensor(choices, values[0]);
  v1::Input& input = *program.add_inputs();
  input.set_name(values[0].name = "x");
  input.set_dtype(wire::ToProto(values[0].dtype));
  input.mutable_shape()->Resize(static_cast<int>(values[0].shape.size()), -1);
  // Formulas refer to the first axis by this name.
  if (input.shape_size() > 0 && !choices.OneIn(4)) input.add_axis_names("batch");
  while (input.axis_names_size() > 0 && input.axis_names_size() < input.shape_size()) {
    input.add_axis_names();
  }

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

Request DrawRun(Choices& choices, Server& server) {
  return DrawRun(choices, server, DrawStart(choices, server, /*any_op=*/true));
}

void MaybeDamage(Choices& choices, Request& request) {
  for (int count = choices.Pick({0, 0, 0, 1, 1, 3}); count > 0; --count) {
    DamageField(choices, CallIn(request));
  }
}

// Only strict math promises the same bits in any batch and on any number of threads.
bool IsStrict(Request request) {
  return std::ranges::none_of(AllParts(request), [](const Message* part) {
    const auto* math = part->GetDescriptor()->FindFieldByName("math");
    return math != nullptr && part->GetReflection()->GetEnumValue(*part, math) == v1::MATH_FAST;
  });
}

// Repeats a call that has succeeded, in ways that must not change its results.
void RepeatDifferently(Choices& choices, Server& server, Server::Options options, Request request,
                       const Response& expected) {
  if (std::exchange(options.threads, 1) > 1 && IsStrict(request)) {
    RequireSameResults(expected, Server(options).Unary(request));
  }
  if (!choices.OneIn(3)) return;
  SharedMemory memory(server);
  memory.Move(choices, request, expected);
  const std::vector<v1::SharedRange*> ranges = PartsOfType<v1::SharedRange>(request);
  const bool damaged = !ranges.empty() && choices.OneIn(3);
  if (damaged) {
    v1::SharedRange& range = *ranges[choices.Index(std::ssize(ranges))];
    // A small shift misaligns the range, or makes it overlap its neighbour.
    choices.OneIn(2) ? range.set_offset(range.offset() + choices.Int(-16, 16))
                     : DamageField(choices, range);
  }
  const Reply reply = memory.Collect(request, server.Unary(request));
  if (!damaged) RequireSameResults(expected, reply);
}

// Stores the tensors ahead of the call, since only calls on resident weights are batched. Some stay
// inline, as a bias may.
void StoreTensors(Choices& choices, Server& server, Request& request) {
  for (v1::Tensor* tensor : PartsOfType<v1::Tensor>(request)) {
    tensor->clear_keep();
    if (!tensor->has_data() || choices.OneIn(6)) continue;
    Request put;
    *put.mutable_put_tensor()->mutable_tensor() = *tensor;
    put.mutable_put_tensor()->mutable_tensor()->clear_steps();
    const Reply stored = server.Unary(put);
    if (!stored.ok()) continue;
    tensor->clear_dtype();
    tensor->clear_layout();
    tensor->set_handle(stored->put_tensor().tensor().handle());
  }
}

// The same call on other rows, and at times on another number of them.
Request WithOtherRows(Choices& choices, Request request, Value x) {
  if (!x.shape.empty() && choices.OneIn(2)) x.shape.front() = choices.Length();
  v1::Tensor& rows = request.has_run()      ? (*request.mutable_run()->mutable_inputs())["x"]
                     : request.has_matmul() ? *request.mutable_matmul()->mutable_a()
                                            : *request.mutable_conv()->mutable_x();
  rows = choices.OneIn(8) ? DrawTensor(choices, x) : DrawDenseTensor(choices, x);
  return request;
}

// Replaces the request's program by its handle, unless the server refuses to load it.
bool LoadProgram(Server& server, Request& request) {
  Request load;
  *load.mutable_load_program()->mutable_program() = request.run().program();
  const Reply loaded = server.Unary(load);
  if (loaded.ok()) request.mutable_run()->set_handle(loaded->load_program().handle());
  return loaded.ok();
}

// The header, and then the larger tensors in chunks.
std::vector<Request> CutIntoChunks(Choices& choices, Request header) {
  std::vector<Request> messages(1);
  uint32_t id = 0;
  for (v1::Tensor* tensor : PartsOfType<v1::Tensor>(header)) {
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
  server.Unary(request).IgnoreError();
  request.mutable_list_tensors();
  MaybeDamage(choices, request);
  server.Unary(request).IgnoreError();
  request.mutable_delete_tensor()->set_handle(stored.handle());
  server.Unary(request).IgnoreError();
}

}  // namespace

bool FuzzRequest(Bytes bytes) {
  Choices choices(bytes);
  const Server::Options options = DrawServer(choices);
  Server server(options);
  if (choices.OneIn(16)) {
    const auto method =
        static_cast<server::Method>(choices.Index(static_cast<int>(server::Method::kExecute)));
    return server.UnaryBytes(method, choices.Rest()).ok();
  }
  Request request = DrawCall(choices, server);
  if (choices.OneIn(8)) {
    std::string serialized = CallIn(request).SerializeAsString();
    DamageBytes(choices, serialized);
    const auto method = static_cast<server::Method>(request.part_case() - Request::kMatmul);
    return server.UnaryBytes(method, serialized).ok();
  }
  MaybeDamage(choices, request);
  const Reply reply = server.Unary(request);
  if (!reply.ok()) return false;
  if (reply->has_put_tensor()) UseStore(choices, server, reply->put_tensor().tensor());
  // The second call finds a plan, packed weights and used buffers.
  if (choices.OneIn(4)) RequireSameResults(reply, server.Unary(request));
  RepeatDifferently(choices, server, options, request, *reply);
  return true;
}

bool FuzzProgram(Bytes bytes) {
  Choices choices(bytes);
  const Server::Options options = DrawServer(choices);
  Server server(options);
  Request request = DrawRun(choices, server);
  MaybeDamage(choices, request);
  const Reply reply = server.Unary(request);
  if (reply.ok()) RepeatDifferently(choices, server, options, request, *reply);
  if (choices.OneIn(3) && LoadProgram(server, request)) server.Unary(request).IgnoreError();
  return reply.ok();
}

bool FuzzStream(Bytes bytes) {
  Choices choices(bytes);
  Server server(DrawServer(choices));
  const Request request = choices.OneIn(6) ? DrawRun(choices, server) : DrawCall(choices, server);
  std::vector<Request> messages = CutIntoChunks(choices, request);
  const int faults = choices.Pick({0, 0, 1, 1, 3});
  for (int i = 0; i < faults && !messages.empty(); ++i) DamageStream(choices, messages);
  const Reply reply = server.Stream(messages);
  if (faults == 0) RequireSameResults(reply, server.Unary(request));
  return reply.ok();
}

bool FuzzBatch(Bytes bytes) {
  Choices choices(bytes);
  Server server({});
  const Start start = DrawStart(choices, server, /*any_op=*/true);
  const bool is_op =
      (start.kind == v1::Node::kMatmul || start.kind == v1::Node::kConv) && !choices.OneIn(3);
  Request first = is_op ? DrawOpCall(choices, server, start) : DrawRun(choices, server, start);
  StoreTensors(choices, server, first);
  const bool is_strict = IsStrict(first);
  if (!is_op && choices.OneIn(2)) LoadProgram(server, first);

  const int count = 2 + choices.Index(3);
  std::vector<Request> requests;
  std::vector<Reply> alone;
  std::map<int, SharedMemory> memories;
  for (int i = 0; i < count; ++i) {
    Request& request = requests.emplace_back(WithOtherRows(choices, first, start.x));
    if (choices.OneIn(8)) DamageField(choices, CallIn(request));
    alone.push_back(server.Unary(request));
    if (!alone.back().ok() || !choices.OneIn(4)) continue;
    memories.emplace(i, server).first->second.Move(choices, request, *alone.back());
  }

  std::vector<Reply> together = server.Together(requests);
  for (const auto& [i, memory] : memories) together[i] = memory.Collect(requests[i], together[i]);
  for (int i = 0; i < count; ++i) {
    if (!is_strict || !IsStrict(requests[i])) continue;
    if (!RequireSameResults(alone[i], together[i])) continue;
    if (FieldOf<v1::CallInfo>(CallIn(*together[i]), "info")->batch_size() > 1) ++reached.batches;
  }
  return together.front().ok();
}

}  // namespace tilewire::fuzz
