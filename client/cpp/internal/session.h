// What a client and its programs share: the replicas, and the rules for trying a call again.
//
// A call is what a user makes, and has one deadline. An attempt is one RPC to one replica.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tilewire/client/internal/exchange.h"
#include "tilewire/client/internal/replicas.h"
#include "tilewire/client/internal/request.h"
#include "tilewire/client/options.h"

namespace tilewire::internal {

// The replica that a call is trying, with the call's terms.
struct Destination {
  Replica& replica;
  const CallContext& context;
  const CallOptions& options;
};

class Session {
 public:
  using Task = absl::FunctionRef<absl::Status(const Destination&)>;

  static absl::StatusOr<std::shared_ptr<Session>> Open(std::string_view addresses,
                                                       ClientOptions options);

  Session(std::vector<ReplicaSet::Address> addresses, std::optional<Credentials> tls,
          ClientOptions options)
      : options_(std::move(options)), replicas_(std::move(addresses), std::move(tls)) {}

  const ClientOptions& options() const { return options_; }
  absl::StatusOr<Block> AllocateShared(int64_t size);

  // Runs the task on one replica after another until it succeeds or fails for good.
  absl::Status OnAny(const CallOptions& options, Task task);
  // Runs it on every replica that can be reached, which must be at least one.
  absl::Status OnAll(const CallOptions& options, Task task);

  // Send on any replica. Fills in the options' info.
  absl::StatusOr<Reply> Call(Request& request, const CallOptions& options);

  // Makes the call, giving the replica whatever it turns out to lack.
  absl::StatusOr<Reply> Send(Request& request, const Destination& to);

  // Makes a row-major tensor resident, unless the replica has it.
  absl::Status Store(const std::string& handle, const Tensor& content, const Destination& to);

  // The elements of a resident tensor, from any replica.
  absl::StatusOr<Tensor> Fetch(const ResidentPtr& resident, const ResultOptions& options);

 private:
  // One pass over the replicas.
  using Round = absl::FunctionRef<absl::Status(const Replicas&, const CallContext&)>;

  // The first process to use the session owns it. One that is forked later would read its answers.
  absl::Status CheckProcess();

  absl::Status Retry(const CallOptions& options, Round round);
  absl::StatusOr<Reply> SendOnce(Request& request, const Destination& to);
  // Whether it changed something that makes another attempt worthwhile.
  absl::StatusOr<bool> Repair(Request& request, const absl::Status& failure, const Destination& to);

  absl::StatusOr<SharedSocket> SharedSocketFor(const Request& request, const Destination& to);
  absl::Status LearnResults(Request& request, const Destination& to);
  absl::StatusOr<Reply> Explain(v1::ExplainRequest message, const Destination& to);

  const ClientOptions options_;
  std::atomic<pid_t> process_ = 0;
  ReplicaSet replicas_;
  SharedMemory memory_;

  // The results that Explain gave, by a hash of its request.
  std::mutex mutex_;
  std::unordered_map<std::string, std::map<std::string, TensorSpec>> known_results_;
};

}  // namespace tilewire::internal
