// Turns gRPC's completion queues into blocking calls, and keeps one thread ready for the next.
#include "tilewire/server/rpc/dispatcher.h"

#include <grpc/grpc.h>

#include <atomic>
#include <exception>
#include <system_error>
#include <utility>

#include "tilewire/server/telemetry/log.h"
#include "tilewire/wire/slices.h"

namespace tilewire::server {
namespace {

// A thread that has ended its call waits for another, unless this many are waiting already.
constexpr int kMostIdleThreads = 64;

// The call has a queue of its own. That carries the end of one operation at a time, with the tag
// `&stream_`, and the end of the whole call, with the tag `&ended_`.
class QueuedRpc final : public Rpc {
 public:
  // `arrivals` gives this object back as a tag, once a call has come for it.
  void Request(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& arrivals) {
    context_.AsyncNotifyWhenDone(&ended_);
    service.RequestCall(&context_, &stream_, &queue_, &arrivals, this);
  }

  void Serve(OpenCalls& open_calls, const RpcHandler& handler) {
    open_call_ = open_calls.Open([this](const absl::Status& why) {
      grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(why.code()),
                                   std::string(why.message()).c_str(), nullptr);
    });
    absl::Status status;
    try {
      status = handler(*this);
    } catch (const std::exception& error) {
      status = absl::InternalError(error.what());
    }
    Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
    open_calls.Close(open_call_);
  }

  std::string_view path() const override { return context_.method(); }
  std::string peer() const override { return context_.peer(); }
  std::chrono::system_clock::time_point deadline() const override { return context_.deadline(); }
  OpenCall& open_call() override { return *open_call_; }

  std::string_view Header(const char* key) const override {
    const auto found = context_.client_metadata().find(key);
    if (found == context_.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  // Before Finish, only a cancellation ends a call. If another thread is reading the queue, that
  // thread will see the end.
  bool IsCancelled() override {
    if (const std::unique_lock lock(queue_mutex_, std::try_to_lock); lock) {
      void* tag = nullptr;
      bool ok = false;
      const auto outcome = queue_.AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
      if (outcome == grpc::CompletionQueue::GOT_EVENT) ended_ = true;
    }
    return ended_;
  }

  absl::StatusOr<std::optional<wire::Payload>> Read() override {
    grpc::ByteBuffer buffer;
    const bool has_message = Await([&](void* tag) { stream_.Read(&buffer, tag); });
    open_call_->EndWaiting(static_cast<int64_t>(buffer.Length()));
    if (!has_message) return std::nullopt;
    return wire::FromByteBuffer(buffer);
  }

  void SendHeader(const char* key, const std::string& value) override {
    context_.AddInitialMetadata(key, value);
    Await([&](void* tag) { stream_.SendInitialMetadata(tag); });
    open_call_->EndWaiting(0);
  }

  bool Write(const wire::Payload& message) override {
    const bool written = Await([&](void* tag) { stream_.Write(wire::ToByteBuffer(message), tag); });
    open_call_->EndWaiting(message.size());
    return written;
  }

  void SetReply(const wire::Payload& message) override { reply_ = wire::ToByteBuffer(message); }

  void AddTrailer(const char* key, const std::string& value) override {
    context_.AddTrailingMetadata(key, value);
  }

 private:
  // Starts an operation, waits for its end, and says whether it succeeded.
  template <typename Starter>
  bool Await(const Starter& start) {
    open_call_->BeginWaiting();
    const std::lock_guard lock(queue_mutex_);
    start(&stream_);
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok) && tag == &ended_) ended_ = true;
    return ok;
  }

  void Finish(const grpc::Status& status) {
    Await([&](void* tag) {
      if (status.ok() && reply_.Valid()) {
        stream_.WriteAndFinish(reply_, grpc::WriteOptions(), status, tag);
      } else {
        stream_.Finish(status, tag);
      }
    });
    void* tag = nullptr;
    bool ok = false;
    if (!ended_) queue_.Next(&tag, &ok);
  }

  grpc::CompletionQueue queue_;
  std::mutex queue_mutex_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer reply_;
  std::atomic<bool> ended_ = false;
  OpenCalls::Handle open_call_;
};

}  // namespace

Dispatcher::Dispatcher(grpc::ServerBuilder& builder, OpenCalls& open_calls, RpcHandler handler)
    : open_calls_(open_calls),
      handler_(std::move(handler)),
      arrivals_(builder.AddCompletionQueue()) {
  builder.RegisterAsyncGenericService(&service_);
}

// Each thread has taken as many tags as it asked for, so the queue is empty.
Dispatcher::~Dispatcher() { arrivals_->Shutdown(); }

void Dispatcher::Start() {
  const std::lock_guard lock(mutex_);
  AddThreadIfNoneIsIdle();
}

void Dispatcher::Join() {
  std::unique_lock lock(mutex_);
  while (!threads_.empty()) {
    const auto running = std::exchange(threads_, {});
    lock.unlock();
    for (const std::future<void>& thread : running) thread.wait();
    lock.lock();
  }
}

void Dispatcher::Work() noexcept {
  do {
    // Any idle thread may be the one that is given this object back.
    (new QueuedRpc)->Request(service_, *arrivals_);
    void* tag = nullptr;
    bool has_call = false;
    arrivals_->Next(&tag, &has_call);
    const std::unique_ptr<QueuedRpc> rpc(static_cast<QueuedRpc*>(tag));
    if (!has_call) return;
    BecomeBusy();
    rpc->Serve(open_calls_, handler_);
  } while (BecomeIdle());
}

void Dispatcher::AddThreadIfNoneIsIdle() {
  if (idle_threads_ > 0) return;
  threads_.remove_if([](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  try {
    threads_.push_back(std::async(std::launch::async, [this] { Work(); }));
    ++idle_threads_;
  } catch (const std::system_error& error) {
    // New calls wait inside gRPC until a busy thread comes free.
    LogSparingly(LogLevel::kWarning, "cannot start a thread", {{"error", error.what()}});
  }
}

void Dispatcher::BecomeBusy() {
  const std::lock_guard lock(mutex_);
  --idle_threads_;
  AddThreadIfNoneIsIdle();
}

bool Dispatcher::BecomeIdle() {
  const std::lock_guard lock(mutex_);
  if (idle_threads_ >= kMostIdleThreads) return false;
  ++idle_threads_;
  return true;
}

}  // namespace tilewire::server
