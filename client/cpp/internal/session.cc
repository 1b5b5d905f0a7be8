// Balances calls over replicas, retries them, and restores what a replica has lost.
#include "tilewire/client/internal/session.h"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <random>
#include <set>
#include <tuple>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "tilewire/client/internal/failures.h"
#include "tilewire/client/internal/files.h"
#include "tilewire/client/internal/reports.h"
#include "tilewire/client/internal/transfer.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::internal {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMaxRepeats = 3;
// Beyond this, the store is evicting a program's weights as fast as they arrive.
constexpr size_t kMaxRepairs = 256;
// Below this, asking whether the server has a tensor costs more than sending it.
constexpr int64_t kMinSkippedUploadBytes = int64_t{64} << 10;
constexpr size_t kMaxKnownResults = 256;
// One may be a proxy's lost server. Two are its limit on the size of a request.
constexpr int kMaxResets = 1;
constexpr milliseconds kWaitForDownReplica(500);
// Keeps deadlines clear of overflow.
constexpr std::chrono::nanoseconds kLongestWait = std::chrono::years(10);

absl::StatusOr<std::string> ReadPem(const std::string& path) {
  if (path.empty()) return std::string();
  TW_ASSIGN_OR_RETURN(std::string text, ReadText(path));
  if (text.find("-----BEGIN ") == std::string::npos) return Invalid(path, ": not a PEM file");
  return text;
}

absl::StatusOr<Credentials> ReadCredentials(const TlsOptions& tls) {
  if (tls.cert_file.empty() != tls.key_file.empty()) {
    return Invalid("a client certificate needs both cert_file and key_file");
  }
  Credentials credentials{.server_name = tls.server_name};
  TW_ASSIGN_OR_RETURN(credentials.roots, ReadPem(tls.ca_file));
  TW_ASSIGN_OR_RETURN(credentials.certificate, ReadPem(tls.cert_file));
  TW_ASSIGN_OR_RETURN(credentials.key, ReadPem(tls.key_file));
  return credentials;
}

std::string HeaderIn(const Metadata& metadata, std::string_view key) {
  const auto found = std::ranges::find(metadata, key, &Metadata::value_type::first);
  return found == metadata.end() ? "" : found->second;
}

// Names the call as a server would, since no reply tells its id once the deadline passes.
void AddRequestId(Metadata& metadata) {
  if (!HeaderIn(metadata, wire::kRequestIdKey).empty()) return;
  std::array<char, 16> random = {};
  std::ignore = getrandom(random.data(), random.size(), 0);
  std::string id = absl::BytesToHexString({random.data(), random.size()});
  const std::vector<std::string> trace =
      absl::StrSplit(HeaderIn(metadata, wire::kTraceParentKey), '-');
  if (trace.size() > 2 && trace[1].size() == id.size() && trace[1] != std::string(id.size(), '0')) {
    id = trace[1];
  }
  metadata.emplace_back(wire::kRequestIdKey, std::move(id));
}

absl::StatusOr<CallContext> ContextFor(const CallOptions& call, const ClientOptions& client) {
  TW_RETURN_IF_ERROR(CheckMetadata(call.metadata));
  CallContext context{.metadata = call.metadata, .stop = call.stop};
  if (!client.token.empty()) {
    context.metadata.emplace_back(wire::kAuthorizationKey, wire::kBearerPrefix + client.token);
  }
  if (const auto timeout = call.timeout ? call.timeout : client.timeout) {
    context.deadline = Clock::now() + std::clamp(*timeout, {}, kLongestWait);
    AddRequestId(context.metadata);
  }
  return context;
}

// Within a quarter of the backoff, so that callers who failed together do not return together.
Clock::duration Jitter(Clock::duration backoff) {
  thread_local std::minstd_rand random(std::random_device{}());
  return Clock::duration(
      std::uniform_int_distribution(backoff.count() / 4 * 3, backoff.count() / 4 * 5)(random));
}

void SleepUntil(Clock::time_point time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, time, [] { return false; });
}

// Runs the task, and notes what its outcome shows of the replica.
absl::Status RunAt(Session::Task task, const Destination& to) {
  absl::Status status = task(to);
  if (status.ok()) {
    to.replica.MarkUp();
  } else if (IsOutage(status, to.context)) {
    to.replica.MarkDown();
    status = Annotate(status, to.replica.address());
  } else if (!ReasonOf(status).empty()) {
    to.replica.MarkUp();
    if (PushbackOf(status, to.context)) to.replica.MarkBusy();
  } else if (absl::IsDeadlineExceeded(status)) {
    to.replica.MarkSilent();
    // Not moved: Clang 18 and later name that constructor unlike the GCC that built Debian's
    // Abseil.
    const std::string id = HeaderIn(to.context.metadata, wire::kRequestIdKey);
    status.SetPayload(wire::kRequestIdKey, absl::Cord(id));
  }
  return status.ok() ? status : WithProxyAdvice(status);
}

// Which replica's failure decides: a busy one may yet answer, and an outage says least.
int WeightOf(const absl::Status& failure, const CallContext& context) {
  if (IsOutage(failure, context)) return 0;
  return absl::IsNotFound(failure) ? 1 : 2;
}

bool NeedsShape(const Download& download) {
  return !download.spec && std::holds_alternative<OrderedLayout>(download.layout);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Session>> Session::Open(std::string_view addresses,
                                                       ClientOptions options) {
  TW_ASSIGN_OR_RETURN(std::vector<ReplicaSet::Address> parsed, ReplicaSet::Parse(addresses));
  options.token = std::string(TrimToken(options.token));
  if (!CheckMetadata({{wire::kAuthorizationKey, options.token}}).ok()) {
    return Invalid("the token is not printable ASCII");
  }
  if (options.retries < 0 || options.first_backoff.count() < 0 ||
      options.max_backoff < options.first_backoff) {
    return Invalid(
        "retries and first_backoff must not be negative, nor max_backoff less than "
        "first_backoff");
  }
  std::optional<Credentials> tls;
  if (options.tls) {
    TW_ASSIGN_OR_RETURN(tls, Annotate(ReadCredentials(*options.tls), "tls"));
  }
  // A forked process leaves it standing, since closing its connections would end the parent's.
  const auto destroy_if_owned = [](Session* session) {
    if (session->CheckProcess().ok()) delete session;
  };
  return std::shared_ptr<Session>(
      new Session(std::move(parsed), std::move(tls), std::move(options)), destroy_if_owned);
}

absl::Status Session::CheckProcess() {
  const pid_t self = getpid();
  pid_t owner = process_;
  if (owner == 0 && process_.compare_exchange_strong(owner, self)) owner = self;
  if (owner == self && !Channel::WasInUseAtFork()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was forked while a client was in use, which gRPC does not survive; destroy "
      "every client before the fork, and make a new client after it");
}

absl::StatusOr<Block> Session::AllocateShared(int64_t size) {
  TW_RETURN_IF_ERROR(CheckProcess());
  return memory_.Allocate(size);
}

absl::Status Session::Retry(const CallOptions& options, Round round) {
  TW_RETURN_IF_ERROR(CheckProcess());
  TW_ASSIGN_OR_RETURN(const CallContext context, ContextFor(options, options_));
  milliseconds backoff = options_.first_backoff;
  int resets = 0;
  for (int retried = 0; !context.stop.stop_requested(); ++retried) {
    const absl::StatusOr<Replicas> replicas =
        replicas_.Rotate(/*after_failure=*/retried > 0, context);
    absl::Status status = replicas.ok() ? round(*replicas, context) : replicas.status();
    if (status.ok()) return status;
    const std::optional<milliseconds> pushback = PushbackOf(status, context);
    if (IsReset(status)) ++resets;
    if (!pushback || retried == options_.retries || resets > kMaxResets) return status;

    // Where no time is left for another try, the cause says more than DEADLINE_EXCEEDED would.
    const Clock::time_point next =
        Clock::now() + std::max<Clock::duration>(*pushback, Jitter(backoff));
    if (context.deadline && next >= *context.deadline) return status;
    SleepUntil(next, context.stop);
    backoff = std::min(2 * backoff, options_.max_backoff);
  }
  return absl::CancelledError("the call was cancelled");
}

absl::Status Session::OnAny(const CallOptions& options, Task task) {
  return Retry(options, [&](const Replicas& replicas, const CallContext& context) {
    absl::Status failure;
    for (const std::shared_ptr<Replica>& replica : replicas) {
      absl::Status status = RunAt(task, {*replica, context, options});
      // Another replica may hold what this one lacks.
      if (!absl::IsNotFound(status) && !PushbackOf(status, context)) return status;
      if (failure.ok() || WeightOf(status, context) > WeightOf(failure, context)) {
        failure = std::move(status);
      }
    }
    return failure;
  });
}

absl::Status Session::OnAll(const CallOptions& options, Task task) {
  return Retry(options, [&](const Replicas& replicas, const CallContext& context) {
    absl::Status outage;
    bool reached = false;
    for (const std::shared_ptr<Replica>& replica : replicas) {
      // A frozen replica must not use up the whole call.
      if (reached && !replica->IsHealthy() &&
          !replica->channel()->AwaitConnection(context.Within(kWaitForDownReplica))) {
        continue;
      }
      absl::Status status = RunAt(task, {*replica, context, options});
      if (!status.ok() && !IsOutage(status, context)) return status;
      reached |= status.ok();
      outage.Update(status);
    }
    return reached ? absl::OkStatus() : outage;
  });
}

absl::StatusOr<Reply> Session::Call(Request& request, const CallOptions& options) {
  std::optional<Reply> answer;
  TW_RETURN_IF_ERROR(OnAny(options, [&](const Destination& to) -> absl::Status {
    TW_ASSIGN_OR_RETURN(Reply reply, Send(request, to));
    if (options.info != nullptr) {
      *options.info = FromProto(reply.info);
      options.info->replica = to.replica.address();
      options.info->transport = reply.transport;
    }
    answer = std::move(reply);
    return absl::OkStatus();
  }));
  return std::move(answer).value();
}

absl::StatusOr<Reply> Session::Send(Request& request, const Destination& to) {
  // A server names only so many handles at once, so only the same failure must not recur.
  std::multiset<std::string> failures;
  while (true) {
    absl::StatusOr<Reply> reply = SendOnce(request, to);
    if (reply.ok()) return reply;
    const std::string missing = TrailerOf(reply.status(), wire::kMissingHandlesKey);
    if (failures.count(missing) == kMaxRepeats || failures.size() == kMaxRepairs) return reply;
    failures.insert(missing);
    TW_ASSIGN_OR_RETURN(const bool repaired, Repair(request, reply.status(), to));
    if (!repaired) return reply;
  }
}

absl::StatusOr<Reply> Session::SendOnce(Request& request, const Destination& to) {
  TW_ASSIGN_OR_RETURN(SharedSocket socket, SharedSocketFor(request, to));
  const auto unknown = [&](const Download& download) {
    return NeedsShape(download) || (socket && !download.spec && !request.names_model());
  };
  if (std::ranges::any_of(request.downloads, unknown))
    TW_RETURN_IF_ERROR(LearnResults(request, to));
  if (request.explain) {
    ResetPlacement(request);
    for (const Download& download : request.downloads) TW_RETURN_IF_ERROR(AskForLayout(download));
    return Explain(request.ToExplain(), to);
  }
  return Exchange(request, {to.replica, to.context, to.options.progress, options_.stream_threshold,
                            memory_, std::move(socket)});
}

absl::StatusOr<bool> Session::Repair(Request& request, const absl::Status& failure,
                                     const Destination& to) {
  const std::string reason = ReasonOf(failure);
  if (reason == "missing_region") {
    // Once means that the server has restarted. Twice, that its socket leads to another server.
    to.replica.ForgetSharedSocket();
    if (std::exchange(request.lost_region, true)) to.replica.SetSharedSocket("");
    return true;
  }
  // gRPC refuses an oversized message before the server can give a reason.
  if (absl::IsResourceExhausted(failure) && (reason.empty() || reason == "message_limit")) {
    return !std::exchange(request.must_stream, true);
  }

  bool repaired = false;
  const std::string missing = TrailerOf(failure, wire::kMissingHandlesKey);
  for (const absl::string_view text : absl::StrSplit(missing, ',', absl::SkipEmpty())) {
    const std::string handle(text);
    if (!request.Inline(handle)) {
      const std::optional<Tensor> snapshot = request.FindSnapshot(handle);
      if (!snapshot) return false;
      TW_RETURN_IF_ERROR(Store(handle, *snapshot, to));
    }
    repaired = true;
  }
  return repaired;
}

absl::Status Session::Store(const std::string& handle, const Tensor& content,
                            const Destination& to) {
  if (std::ssize(content.storage()) >= kMinSkippedUploadBytes) {
    Request probe;
    probe.header.mutable_get_tensor()->set_handle(handle);
    probe.header.mutable_get_tensor()->set_info_only(true);
    probe.header.mutable_get_tensor()->set_missing_ok(true);
    const absl::StatusOr<Reply> found = Send(probe, to);
    if (found.ok() && found->header.get_tensor().has_tensor()) return absl::OkStatus();
    // A server without `missing_ok` answers NOT_FOUND.
    if (!found.ok() && !absl::IsNotFound(found.status())) return found.status();
  }
  Request request;
  TW_RETURN_IF_ERROR(
      request.Bind("tensor", content, request.header.mutable_put_tensor()->mutable_tensor()));
  TW_ASSIGN_OR_RETURN(const Reply reply, Send(request, to));
  if (reply.header.put_tensor().tensor().handle() == handle) return absl::OkStatus();
  return absl::DataLossError(
      "put: the server stored other content than was hashed; did it change meanwhile?");
}

absl::StatusOr<Tensor> Session::Fetch(const ResidentPtr& resident, const ResultOptions& options) {
  Request request;
  request.fetched = resident;
  request.result_bytes = BytesOf(resident->dtype(), ElementCount(resident->shape()));
  v1::GetTensorRequest& get = *request.header.mutable_get_tensor();
  get.set_handle(resident->handle());
  TW_RETURN_IF_ERROR(
      request.AddDownload(kResultName, get.mutable_result(), options.out_layout, options.out));
  request.downloads.front().spec = TensorSpec{resident->dtype(), View(resident->shape())};
  TW_ASSIGN_OR_RETURN(Reply reply, Call(request, options.call));
  return std::move(reply.results.at(kResultName));
}

absl::StatusOr<SharedSocket> Session::SharedSocketFor(const Request& request,
                                                      const Destination& to) {
  if (!options_.shared_memory || request.explain || !to.replica.endpoint().local) return nullptr;
  const auto is_worth_it = [this](const Tensor& tensor) {
    return std::ssize(tensor.storage()) >= kMinStagedBytes || memory_.Find(tensor.storage());
  };
  if (request.result_bytes < kMinStagedBytes &&
      std::ranges::none_of(request.uploads, is_worth_it, &Upload::elements) &&
      std::ranges::none_of(
          request.downloads,
          [&](const Download& download) { return download.out && is_worth_it(*download.out); })) {
    return nullptr;
  }
  if (std::optional<SharedSocket> known = to.replica.shared_socket()) return *std::move(known);
  Request question;
  question.header.mutable_get_info();
  TW_ASSIGN_OR_RETURN(const Reply reply, Send(question, to));
  to.replica.SetSharedSocket(reply.header.get_info().shared_memory_socket());
  return to.replica.shared_socket().value_or(nullptr);
}

absl::Status Session::LearnResults(Request& request, const Destination& to) {
  ResetPlacement(request);
  v1::ExplainRequest question = request.ToExplain();
  wire::Sha256 hash;
  hash.Update(question.SerializeAsString());
  const std::string key = hash.Finish();

  std::unique_lock lock(mutex_);
  if (!known_results_.contains(key) || request.names_model()) {
    lock.unlock();
    TW_ASSIGN_OR_RETURN(const Reply reply, Explain(std::move(question), to));
    TW_ASSIGN_OR_RETURN(CallPlan plan, FromProto(reply.header.explain()));
    lock.lock();
    if (known_results_.size() >= kMaxKnownResults) known_results_.clear();
    known_results_[key] = std::move(plan.results);
  }
  const std::map<std::string, TensorSpec>& results = known_results_.at(key);
  for (Download& download : request.downloads) {
    if (!results.contains(download.name)) return BadReply("the plan lacks " + download.name);
    download.spec = results.at(download.name);
  }
  return absl::OkStatus();
}

absl::StatusOr<Reply> Session::Explain(v1::ExplainRequest message, const Destination& to) {
  Request request;
  *request.header.mutable_explain() = std::move(message);
  return SendOnce(request, to);
}

}  // namespace tilewire::internal
