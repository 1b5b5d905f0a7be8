// Feeds the two decoders of the Open Inference Protocol, whose models give their input back.
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tilewire/server/http/connection.h"
#include "tilewire/server/http/routes.h"
#include "tilewire/server/inference/datatypes.h"
#include "tilewire/server/inference/grpc_calls.h"
#include "tilewire/server/inference/infer.h"
#include "tilewire/server/loading/read_model.h"
#include "tilewire/server/loading/warm_up.h"
#include "tilewire/tests/fuzz/damage.h"
#include "tilewire/tests/server/harness.h"
#include "tilewire/wire/descriptor.h"
#include "tilewire/wire/program_file.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::fuzz {
namespace {

constexpr int kPlainTypes = static_cast<int>(DType::kBool) + 1;

// For each type it serves a model of that type's name, whose output y is its input x.
class EchoServer {
 public:
  static EchoServer& Shared() {
    static EchoServer& server = *new EchoServer;
    return server;
  }

  server::Harness& harness() { return harness_; }

  // Sends the bytes on a connection of their own, and returns all that comes back.
  std::string Exchange(const std::string& sent) {
    std::array<int, 2> ends = {};
    Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "no sockets");
    server::Socket caller(server::FileDescriptor(ends.front()), nullptr);
    const std::jthread serving([&] {
      server::Socket socket(server::FileDescriptor(ends.back()), nullptr);
      const auto handle = [&](server::HttpRequest& request) {
        return HandleHttp(backend_, request);
      };
      ServeConnection(socket, handle, open_calls_, options_);
    });
    constexpr auto kNoDeadline = server::Clock::time_point::max();
    // It all fits the socket's buffer.
    caller.WriteSome(std::as_bytes(std::span(sent)), kNoDeadline);
    shutdown(ends.front(), SHUT_WR);
    std::string received;
    std::array<char, 4096> block = {};
    while (const size_t n =
               caller.ReadSome(std::as_writable_bytes(std::span(block)), kNoDeadline)) {
      received.append(block.data(), n);
    }
    return received;
  }

 private:
  EchoServer() {
    options_.limits = harness_.resources().limits;
    for (int i = 0; i < kPlainTypes; ++i) Serve(static_cast<DType>(i));
  }

  void Serve(DType dtype) {
    v1::Program program = server::ParseRequest(R"(load_program { program {
        inputs { name: "x" shape: [-1, -1] axis_names: ["rows", "columns"] }
        outputs { name: "y" value { name: "x" } } } })")
                              .load_program()
                              .program();
    program.mutable_inputs(0)->set_dtype(wire::ToProto(dtype));
    const wire::Descriptor file(memfd_create("model", MFD_CLOEXEC));
    std::string front;
    for (const std::span<const std::byte> part : wire::EncodeProgramFile(program, {}, front)) {
      Require(write(file.get(), part.data(), part.size()) == std::ssize(part), "no model file");
    }
    server::Call call = harness_.MakeCall(server::Method::kInfer);
    const std::shared_ptr<server::Model> model = ReadModel(file.path(), {}, call).value();
    Require(WarmUp(model, call).value().empty(), "the model does not run");
    harness_.resources().models.Announce({Name(dtype), 1});
    harness_.resources().models.Serve({Name(dtype), 1}, model);
  }

  server::Harness harness_{[](server::Limits& limits) { limits.SetMemory(32 * server::kMiB); }};
  server::Options options_;
  server::Metrics metrics_;
  server::Tokens tokens_;
  server::OpenCalls open_calls_{1, 1, options_.timeouts.stall};
  std::atomic<bool> is_ready_ = true;
  server::Backend backend_ = {harness_.resources(), metrics_, tokens_, open_calls_, is_ready_, {}};
};

// Zeros and ones, which every type holds.
struct EchoInput {
  explicit EchoInput(Choices& choices) : dtype(static_cast<DType>(choices.Index(kPlainTypes))) {
    for (int axis = 0; axis < 2; ++axis) {
      shape.push_back(choices.Wild() ? choices.Extreme() : choices.Int(0, 5));
    }
    values.resize(std::clamp<int64_t>(shape[0], 0, 5) * std::clamp<int64_t>(shape[1], 0, 5));
    raw.resize(values.size() * SizeOf(dtype));
    for (int i = 0; i < std::ssize(values); ++i) {
      values[i] = choices.Index(2);
      server::WriteElement(values[i], dtype, i, reinterpret_cast<std::byte*>(raw.data()))
          .IgnoreError();
    }
  }

  DType dtype;
  Dims shape;
  std::vector<int64_t> values;
  std::string raw;
};

void AddContents(const EchoInput& x, inference::InferTensorContents& contents) {
  const bool is_wide = SizeOf(x.dtype) == 8;
  const bool is_unsigned = server::DatatypeOf(x.dtype)[0] == 'U';
  for (const int64_t value : x.values) {
    if (x.dtype == DType::kBool) {
      contents.add_bool_contents(value != 0);
    } else if (IsFloat(x.dtype)) {
      is_wide ? contents.add_fp64_contents(value) : contents.add_fp32_contents(value);
    } else if (is_unsigned) {
      is_wide ? contents.add_uint64_contents(value) : contents.add_uint_contents(value);
    } else {
      is_wide ? contents.add_int64_contents(value) : contents.add_int_contents(value);
    }
  }
}

std::string DrawJson(Choices& choices, const EchoInput& x, bool is_binary) {
  std::vector<std::string> data;
  for (const int64_t value : x.values) {
    data.push_back(choices.Wild() ? choices.Pick({"-1", "0.5", "1e39", "true", "null", "[[1]]",
                                                  "{}", "\"1\"", "18446744073709551615"})
                                  : std::to_string(value));
  }
  const std::string elements =
      is_binary ? absl::StrCat(R"("parameters":{"binary_data_size":)", x.raw.size(), "}")
                : absl::StrCat(R"("data":[)", absl::StrJoin(data, ","), "]");
  const char* const more = choices.Pick(
      {"", R"(,"id":"\u00e9")", R"(,"parameters":{"binary_data_output":true,"timeout":0})",
       R"(,"outputs":[{"name":"y","parameters":{"binary_data":true}}])"});
  return absl::StrCat(R"({"inputs":[{"name":"x","datatype":")", server::DatatypeOf(x.dtype),
                      R"(","shape":[)", absl::StrJoin(x.shape, ","), "],", elements, "}]", more,
                      "}");
}

std::string InChunks(Choices& choices, std::string_view body) {
  std::string text;
  for (size_t size = 1; size > 0; body.remove_prefix(size)) {
    size = std::min<size_t>(body.size(), 200 - choices.Index(200));
    absl::StrAppend(&text, absl::Hex(size), "\r\n", std::string(body.substr(0, size)), "\r\n");
  }
  return text;
}

std::string DrawHttpRequest(Choices& choices) {
  const EchoInput x(choices);
  const bool is_binary = choices.OneIn(2);
  std::string body = DrawJson(choices, x, is_binary);
  if (choices.OneIn(4)) DamageBytes(choices, body);
  const std::string model = absl::StrCat("models/", Name(x.dtype));
  std::string text = "POST /v2/" + model + choices.Pick({"", "/versions/1"}) + "/infer";
  if (choices.OneIn(8)) {
    text = choices.Pick<std::string>({"GET /v2/" + model, "HEAD /v2/" + model + "/config",
                                      "POST /v2/repository/index", "GET /status", "GET /%7"});
  }
  absl::StrAppend(&text, " HTTP/1.1\r\n", choices.Pick({"", "", "Expect: 100-continue\r\n"}));
  if (is_binary) {
    absl::StrAppend(&text, "Inference-Header-Content-Length: ",
                    choices.Wild() ? choices.Extreme() : std::ssize(body), "\r\n");
    body += x.raw;
  }
  if (choices.OneIn(3))
    return text + "Transfer-Encoding: chunked\r\n\r\n" + InChunks(choices, body);
  return absl::StrCat(text,
                      "Content-Length: ", choices.Wild() ? choices.Extreme() : std::ssize(body),
                      "\r\n\r\n", body);
}

}  // namespace

bool FuzzInference(Bytes bytes) {
  Choices choices(bytes);
  const EchoInput x(choices);
  inference::ModelInferRequest request;
  request.set_model_name(Name(x.dtype));
  auto& input = *request.add_inputs();
  input.set_name("x");
  input.set_datatype(server::DatatypeOf(x.dtype));
  input.mutable_shape()->Add(x.shape.begin(), x.shape.end());
  choices.OneIn(2) ? request.add_raw_input_contents(x.raw)
                   : AddContents(x, *input.mutable_contents());
  if (choices.OneIn(3)) request.add_outputs()->set_name("y");
  if (choices.OneIn(3))
    (*request.mutable_parameters())["timeout"].set_int64_param(choices.Extreme());

  const std::string intact = request.SerializeAsString();
  if (choices.OneIn(4)) DamageField(choices, request);
  std::string sent = choices.OneIn(16) ? choices.Rest() : request.SerializeAsString();
  if (choices.OneIn(4)) DamageBytes(choices, sent);

  server::Harness& harness = EchoServer::Shared().harness();
  const auto* method = server::FindInferenceMethod("/inference.GRPCInferenceService/ModelInfer");
  const absl::StatusOr<std::string> reply =
      harness.UnaryBytes(method->method, sent, {}, method->serve);
  Require(!absl::IsInternal(reply.status()), reply.status().ToString());
  Require(harness.reserved_bytes() == 0, "a call that has ended still holds memory");
  if (!reply.ok()) return false;
  inference::ModelInferResponse response;
  Require(response.ParseFromString(*reply), "the reply is malformed");
  Require(sent != intact || response.raw_output_contents(0) == x.raw, "the elements have changed");
  return true;
}

bool FuzzHttp(Bytes bytes) {
  Choices choices(bytes);
  std::string sent = choices.OneIn(16) ? choices.Rest() : DrawHttpRequest(choices);
  if (choices.OneIn(4)) sent += DrawHttpRequest(choices);
  if (choices.OneIn(4)) DamageBytes(choices, sent);

  EchoServer& server = EchoServer::Shared();
  const std::string reply = server.Exchange(sent);
  Require(sent.empty() || reply.starts_with("HTTP/1."), "a request got no answer");
  Require(!absl::StrContains(reply, " 500 Internal Server Error\r\n"), reply);
  Require(server.harness().reserved_bytes() == 0, "a call that has ended still holds memory");
  // The server cancels a call once it sees that this side has closed.
  return absl::StrContains(reply, " 200 OK\r\n") || absl::StrContains(reply, "was cancelled");
}

}  // namespace tilewire::fuzz
