// The elements of a weight as they were given, which need no memory while a packed form holds them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tilewire {

// Most weights are only ever read in one packed form. Once that is built, the pages of the elements
// go back to the system, and the form writes them again if anything else ever wants them. Their
// address stays the same. Several threads may use it at once.
class Original {
 public:
  // Writes every byte of the elements, and cannot fail.
  using Restorer = std::function<void(std::byte* elements)>;

  // The elements lie in private, anonymous memory that outlives this.
  explicit Original(std::span<std::byte> elements) : elements_(elements) {}

  // Whoever reads the elements calls this first, and then they stay for good.
  void Keep();

  // The exception: the elements stay only until `read` returns.
  absl::Status Read(absl::FunctionRef<absl::Status()> read);

  // Lets the pages go, unless they are in use or `restore` knows of fewer than all `bytes`.
  void Release(int64_t bytes, Restorer restore);

 private:
  void RestoreIfReleased();

  std::span<std::byte> elements_;
  std::atomic<bool> kept_ = false;
  std::mutex mutex_;
  int readers_ = 0;
  Restorer restore_;  // It is set while the pages are gone.
};

}  // namespace tilewire
