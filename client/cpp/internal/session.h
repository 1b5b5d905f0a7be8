// What a client and its programs share: the replicas, and the rules for trying a call again.
#pragma once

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

// One call's visit to one replica.
struct Visit {
  Replica& replica;
  const CallContext& context;
  const CallOptions& options;
};

class Session {
 public:
  using Task = absl::FunctionRef<absl::Status(const Visit&)>;

  static absl::StatusOr<std::shared_ptr<Session>> Open(std::string_view addresses,
                                                       ClientOptions options);

  Session(std::vector<ReplicaSet::Address> addresses, std::optional<Credentials> tls,
          ClientOptions options)
      : options_(std::move(options)), replicas_(std::move(addresses), std::move(tls)) {}

  const ClientOptions& options() const { return options_; }
  SharedMemory& shared_memory() { return memory_; }

  // Runs the task on one replica after another until it succeeds or fails for good.
  absl::Status OnAny(const CallOptions& options, Task task);
  // Runs it on every replica that can be reached, which must be at least one.
  absl::Status OnAll(const CallOptions& options, Task task);

  // Send on any replica. Fills in the options' info.
  absl::StatusOr<Reply> Call(Request& request, const CallOptions& options);

  // Makes the call, giving the replica whatever it turns out to lack.
  absl::StatusOr<Reply> Send(Request& request, const Visit& visit);

  // Makes a row-major tensor resident, unless the replica has it.
  absl::Status Store(const std::string& handle, const Tensor& content, const Visit& visit);

  // The elements of a resident tensor, from any replica.
  absl::StatusOr<Tensor> Fetch(const ResidentPtr& resident, const ResultOptions& options);

 private:
  // One pass over the replicas.
  using Round = absl::FunctionRef<absl::Status(const Replicas&, const CallContext&)>;

  absl::Status Retry(const CallOptions& options, Round round);
  absl::StatusOr<Reply> SendOnce(Request& request, const Visit& visit);
  // Whether it changed something that makes another attempt worthwhile.
  absl::StatusOr<bool> Repair(Request& request, const absl::Status& failure, const Visit& visit);

  absl::StatusOr<SharedSocket> SharedSocketFor(const Request& request, const Visit& visit);
  absl::Status LearnResults(Request& request, const Visit& visit);
  absl::StatusOr<Reply> Explain(v1::ExplainRequest message, const Visit& visit);

  const ClientOptions options_;
  ReplicaSet replicas_;
  SharedMemory memory_;

  // The results that Explain foretold, by a hash of its request.
  std::mutex mutex_;
  std::unordered_map<std::string, std::map<std::string, TensorSpec>> known_results_;
};

}  // namespace tilewire::internal
