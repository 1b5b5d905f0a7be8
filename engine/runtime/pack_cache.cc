#include "tilewire/engine/runtime/pack_cache.h"

#include <utility>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {

absl::StatusOr<std::shared_ptr<const Buffer>> UnboundedPackCache::GetOrBuild(const std::string& key,
                                                                             int64_t bytes,
                                                                             Builder build) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = forms_.find(key); found != forms_.end()) return found->second;
  absl::StatusOr<Buffer> buffer = Buffer::Allocate(bytes);
  if (!buffer.ok()) return nullptr;
  TW_RETURN_IF_ERROR(build(buffer->data()));
  return forms_[key] = std::make_shared<const Buffer>(*std::move(buffer));
}

}  // namespace tilewire
