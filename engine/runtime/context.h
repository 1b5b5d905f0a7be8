// What a run is given besides its tensors, and the parallel loop that uses it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/runtime/thread_pool.h"

namespace tilewire {

// A run checks this between parts of its work, often and from several threads, so it must be cheap.
class Cancellation {
 public:
  virtual ~Cancellation() = default;

  // Returns OK, or the status with which the run should end.
  virtual absl::Status Check() const = 0;
};

struct Context {
  // A null pool runs everything on the calling thread.
  ThreadPool* pool = nullptr;
  // The scratch has as many bytes as the plan asks for, aligned to kAlignment. Their content does
  // not matter.
  std::span<std::byte> scratch;
  const Cancellation* cancellation = nullptr;

  absl::Status CheckCancelled() const {
    return cancellation == nullptr ? absl::OkStatus() : cancellation->Check();
  }
};

// Calls body(piece, worker) for each piece in [0, pieces), on at most `workers` threads. No two
// calls that overlap in time have the same `worker`, so it can pick a share of the scratch. Each
// thread takes on the floating-point mode that `math` asks for, and restores its own. Cancellation,
// or the first error, stops the pieces that have not begun.
absl::Status ParallelFor(const Context& context, int64_t pieces, int workers, Math math,
                         absl::FunctionRef<absl::Status(int64_t piece, int worker)> body);

}  // namespace tilewire
