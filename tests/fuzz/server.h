// The server that the targets call, and the promises that every reply must keep.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/tests/fuzz/choices.h"
#include "tilewire/tests/server/harness.h"

namespace tilewire::fuzz {

using Request = v1::ExecuteRequest;
using Response = v1::ExecuteResponse;
using Reply = absl::StatusOr<Response>;

// A fresh server with little memory, in this process.
class Server {
 public:
  struct Options {
    int threads = 1;
    int64_t memory = 12 * server::kMiB;
    int64_t max_operations = 2'000'000;
    // A call is cancelled once the server has asked so many times whether it is.
    int64_t checks = INT64_MAX;
  };

  explicit Server(const Options& options);

  server::Resources& resources() { return harness_.resources(); }

  Reply Unary(const Request& request);
  absl::Status UnaryBytes(server::Method method, const std::string& bytes);

  // The reply's header, with the chunks put into their tensors.
  Reply Stream(const std::vector<Request>& requests);

  // Makes all of the calls wait for workers, and then lets them go at once.
  std::vector<Reply> Together(const std::vector<Request>& requests);

 private:
  void CheckOutcome(const absl::Status& status);

  Options options_;
  server::Harness harness_;
};

// Requires that both calls failed, or that both gave the same layouts and the same bits apart from
// the payloads of NaNs. Returns whether there were results to compare. A call that was cancelled or
// lacked memory is compared with nothing.
bool RequireSameResults(Reply a, Reply b);

}  // namespace tilewire::fuzz
