// Computes a result in slabs of rows, so that the first can be sent while the rest are computed.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tilewire/server/execution/task.h"

namespace tilewire::server {

class Slabs {
 public:
  // Returns null unless the task has one row-major result outside shared memory, whose rows are
  // independent and which is large enough for slabs to pay.
  static std::unique_ptr<Slabs> Cut(const Task& task, const SharedPlan& whole, Call& call);

  int64_t workspace_bytes() const;
  int64_t plan_bytes() const;

  absl::Status Run(absl::Span<const Operand> inputs, std::byte* result, const Context& context);

  // Lets another thread wait until more than `bytes` of the result are written, and says how many
  // are. It returns nothing once Close has been called.
  std::optional<int64_t> AwaitMoreThan(int64_t bytes);
  void Close();

 private:
  std::vector<PlanPtr> plans_;
  std::mutex mutex_;
  std::condition_variable advanced_;
  int64_t written_bytes_ = 0;
  bool closed_ = false;
};

}  // namespace tilewire::server
