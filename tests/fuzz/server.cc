// Calls the server through the harness, and checks how each call ends.
#include "tilewire/tests/fuzz/server.h"

#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "tilewire/tests/fuzz/damage.h"
#include "tilewire/tests/server/concurrency.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::fuzz {
namespace {

// A caller that gives up after being asked so many times. Each thread of a run asks before each of
// its pieces, so this also sees whether a second thread took part.
class CountingCancellation final : public Cancellation {
 public:
  explicit CountingCancellation(const Server::Options& options)
      : checks_(options.checks), pauses_(options.threads > 1 ? 8 : 0) {}

  absl::Status Check() const override {
    if (std::this_thread::get_id() != own_thread_) saw_other_thread_ = true;
    // On a busy machine the caller would finish every piece before a second thread woke up.
    if (!saw_other_thread_ && --pauses_ >= 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return --checks_ < 0 ? absl::CancelledError("the caller gave up") : absl::OkStatus();
  }
  bool saw_other_thread() const { return saw_other_thread_; }

 private:
  const std::thread::id own_thread_ = std::this_thread::get_id();
  mutable std::atomic<int64_t> checks_;
  mutable std::atomic<int> pauses_;
  mutable std::atomic<bool> saw_other_thread_ = false;
};

// With TILEWIRE_FUZZ_SHOW set, prints what an input stands for.
void Show(Request request) {
  static const bool wanted = std::getenv("TILEWIRE_FUZZ_SHOW") != nullptr;
  if (!wanted) return;
  for (v1::Tensor* tensor : PartsOfType<v1::Tensor>(request)) {
    if (tensor->data().size() > 16) tensor->set_data(absl::StrCat(tensor->data().size(), " bytes"));
  }
  std::cerr << request.ShortDebugString() << "\n";
}

void ForgetNanPayloads(v1::Tensor& tensor) {
  for (double& value : *tensor.mutable_values()) {
    if (std::isnan(value)) value = NAN;
  }
  const DType dtype = wire::FromProto(tensor.dtype()).value();
  if (!IsFloat(dtype) || !tensor.has_data()) return;
  std::string& data = *tensor.mutable_data();
  for (size_t at = 0; at < data.size(); at += SizeOf(dtype)) {
    if (!std::isnan(ToDouble(DecodeScalar(&data[at], dtype)))) continue;
    std::memset(&data[at], 0xff, SizeOf(dtype));
  }
}

std::multiset<std::string> SerializedResults(Response& response, bool forget_nan_payloads) {
  std::multiset<std::string> serialized;
  for (v1::Tensor* tensor : PartsOfType<v1::Tensor>(response)) {
    if (forget_nan_payloads) ForgetNanPayloads(*tensor);
    serialized.insert(tensor->SerializeAsString());
  }
  return serialized;
}

}  // namespace

Server::Server(const Options& options)
    : options_(options),
      harness_(
          [&](server::Limits& limits) {
            limits.SetMemory(options.memory);
            limits.max_operations = options.max_operations;
          },
          options.threads) {}

Reply Server::Unary(const Request& request) {
  if (request.part_case() < Request::kMatmul) return absl::InvalidArgumentError("no call");
  Show(request);
  const CountingCancellation cancellation(options_);
  Reply reply = harness_.Unary(request, {.cancellation = &cancellation});
  CheckOutcome(reply.status());
  if (reply.ok() && cancellation.saw_other_thread()) ++reached.threads;
  return reply;
}

absl::Status Server::UnaryBytes(server::Method method, const std::string& bytes) {
  const CountingCancellation cancellation(options_);
  absl::Status status =
      harness_.UnaryBytes(method, bytes, {.cancellation = &cancellation}).status();
  CheckOutcome(status);
  return status;
}

Reply Server::Stream(const std::vector<Request>& requests) {
  for (const Request& request : requests) Show(request);
  Response header;
  std::map<uint32_t, std::string> received;
  const auto collect = [&](const Response& part) {
    if (part.has_chunk()) received[part.chunk().id()] += part.chunk().data();
    if (part.part_case() >= Response::kMatmul) header = part;
  };
  const CountingCancellation cancellation(options_);
  absl::Status status = harness_.Stream(requests, collect, {.cancellation = &cancellation});
  CheckOutcome(status);
  if (!status.ok()) return status;
  for (v1::Tensor* tensor : PartsOfType<v1::Tensor>(header)) {
    if (!tensor->has_streamed()) continue;
    const std::string& data = received[tensor->streamed().id()];
    Require(std::ssize(data) == tensor->streamed().size(), "a result's chunks do not add up");
    tensor->set_data(data);
  }
  return header;
}

std::vector<Reply> Server::Together(const std::vector<Request>& requests) {
  server::Scheduler& scheduler = resources().scheduler;
  std::vector<Reply> replies(requests.size());
  std::atomic<int> ended = 0;
  std::vector<std::jthread> callers;
  {
    // The calls are small enough for the first two lanes.
    const server::Blocker first_lane(scheduler, 1);
    const server::Blocker second_lane(scheduler, int64_t{1} << 23);
    for (size_t i = 0; i < requests.size(); ++i) {
      Show(requests[i]);
      callers.emplace_back([&, i] {
        replies[i] = harness_.Unary(requests[i]);
        ++ended;
      });
      server::WaitUntil([&] { return ended + scheduler.stats().queued >= std::ssize(callers); });
    }
  }
  callers.clear();
  for (const Reply& reply : replies) CheckOutcome(reply.status());
  return replies;
}

void Server::CheckOutcome(const absl::Status& status) {
  Require(!absl::IsInternal(status) && !absl::IsUnknown(status) && !absl::IsDataLoss(status),
          status.ToString());
  Require(status.ok() || !status.message().empty(), "a refusal does not say why");
  Require(harness_.reserved_bytes() == 0, "a call that has ended still holds memory");
}

bool RequireSameResults(Reply a, Reply b) {
  for (const absl::Status& status : {a.status(), b.status()}) {
    if (absl::IsCancelled(status) || absl::IsResourceExhausted(status)) return false;
  }
  Require(a.ok() == b.ok(), absl::StrCat("one call ended with both ", a.status().ToString(),
                                         " and ", b.status().ToString()));
  if (!a.ok()) return false;
  // Looking at each element is slow, so the plain comparison comes first.
  Require(SerializedResults(*a, false) == SerializedResults(*b, false) ||
              SerializedResults(*a, true) == SerializedResults(*b, true),
          "one call gave two different results");
  return true;
}

}  // namespace tilewire::fuzz
