// Divides a run's scratch memory into aligned parts while planning.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tilewire/engine/runtime/buffer.h"
#include "tilewire/engine/tensor/shape.h"

namespace tilewire {

class ScratchLayout {
 public:
  // Returns the offset of `count` new parts of `bytes` each. A total that no machine could supply
  // stops growing, so it cannot overflow and is still refused.
  int64_t Add(int64_t bytes, int64_t count = 1) {
    constexpr int64_t kBeyondReach = int64_t{1} << 58;
    const int64_t offset = bytes_;
    const int64_t added = std::min(SaturatingProduct(bytes, count), kBeyondReach);
    bytes_ = std::min(bytes_ + RoundUp(added, kAlignment), kBeyondReach);
    return offset;
  }

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace tilewire
