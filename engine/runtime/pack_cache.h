// Where the packed forms of a resident tensor are kept between runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tilewire/engine/runtime/buffer.h"

namespace tilewire {

// The packed forms of one tensor. Several threads may use it at once.
class PackCache {
 public:
  using Builder = absl::FunctionRef<absl::Status(std::byte* packed)>;

  virtual ~PackCache() = default;

  // Returns the form called `key`, which `build` writes into `bytes` fresh bytes if it is not
  // there. Null means that there is no room, and the op then packs as it goes. The only errors are
  // the builder's.
  virtual absl::StatusOr<std::shared_ptr<const Buffer>> GetOrBuild(const std::string& key,
                                                                   int64_t bytes,
                                                                   Builder build) = 0;
};

// Keeps every form for as long as it lives.
class UnboundedPackCache final : public PackCache {
 public:
  absl::StatusOr<std::shared_ptr<const Buffer>> GetOrBuild(const std::string& key, int64_t bytes,
                                                           Builder build) override;

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Buffer>> forms_;
};

}  // namespace tilewire
