// Computes a result in slabs of rows, so that the first can be sent while the rest are computed.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tilewire/server/core/plan_cache.h"

namespace tilewire::server {

class Slabs {
 public:
  // For a plan with one row-major result. Null if its rows depend on each other, or if it is too
  // small for slabs to pay.
  static std::unique_ptr<Slabs> Cut(const SharedPlan& whole,
                                    const std::shared_ptr<const Graph>& graph,
                                    absl::Span<const TensorSpec> inputs, const Cpu& cpu);

  int64_t workspace_bytes() const;
  int64_t own_bytes() const;

  absl::Status Run(absl::Span<const Operand> inputs, std::byte* result, const Context& context);

  // For another thread: waits until more than `bytes` of the result are written, and says how many.
  // Nothing means that Close has been called.
  std::optional<int64_t> AwaitMoreThan(int64_t bytes);
  void Close();

 private:
  std::vector<Plan> plans_;
  std::mutex mutex_;
  std::condition_variable advanced_;
  int64_t written_bytes_ = 0;
  bool closed_ = false;
};

}  // namespace tilewire::server
