// The threads that share the pieces of an op.
#pragma once

#include <memory>

#include "absl/functional/function_ref.h"

namespace tilewire {

// A oneTBB arena of `threads - 1` workers; each caller is the remaining thread. Any number of
// callers may use one pool at once, and none waits for another's work.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls work(0) here, and work(1) to work(workers - 1) on such threads as come free before
  // work(0) returns. So the calls must draw on one shared supply of work. Returns when all that
  // began have ended.
  void Share(int workers, absl::FunctionRef<void(int worker)> work);

 private:
  struct Arena;

  int threads_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace tilewire
