// Turns a fuzzer's bytes into decisions. Zeros, and running out of bytes, give the plainest ones.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

#include "tilewire/engine/tensor/shape.h"
#include "tilewire/tests/fuzz/targets.h"

namespace tilewire::fuzz {

inline void Require(bool kept, const std::string& broken_promise) {
  if (!kept) throw std::logic_error(broken_promise);
}

// Compilers evaluate a call's arguments in different orders, so draw at most once among them.
class Choices {
 public:
  explicit Choices(Bytes bytes) : bytes_(bytes) { wildness_ = Pick({0, 0, 8, 40}); }

  // Both bounds are included.
  int64_t Int(int64_t low, int64_t high) {
    const auto count = static_cast<uint64_t>(high - low) + 1;
    uint64_t bits = 0;
    for (uint64_t left = count - 1; left > 0; left >>= 8) bits = bits << 8 | Byte();
    return low + static_cast<int64_t>(bits % count);
  }
  int Index(int64_t count) { return static_cast<int>(Int(0, count - 1)); }
  bool OneIn(int count) { return Int(1, count) == count; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Index(std::ssize(choices))];
  }

  // Whether to do something unreasonable here. For half of all inputs, never.
  bool Wild() { return Byte() > UINT8_MAX - wildness_; }

  // From 1 to kMaxElements, mostly near a power of two.
  int64_t Huge() {
    const int64_t power = int64_t{1} << Int(8, 48);
    return power - Pick({0, 0, 1, 3, 32});
  }

  int64_t Extreme() {
    using Limits = std::numeric_limits<int64_t>;
    if (!OneIn(3)) return OneIn(4) ? -Huge() : Huge();
    return Pick<int64_t>({0, -1, 1, 2, -2, 31, 32, 33, 128, -129, 255, 256, INT32_MAX, INT32_MIN,
                          kMaxElements + 1, Limits::max() / 2 + 1, Limits::max(), Limits::min()});
  }

  double ExtremeReal() {
    using Limits = std::numeric_limits<double>;
    return Pick({0.0, -0.0, -1.0, 0.5, 0x1p30, 0x1p31, -0x1p31, 0x1p63, 0x1p64, 1e-45, 1e39,
                 Limits::denorm_min(), Limits::max(), Limits::infinity(), -Limits::infinity(),
                 Limits::quiet_NaN()});
  }

  // Small numbers that are valid where they stand, and sometimes huge ones.
  int64_t Amount(int64_t low, int64_t high) { return Wild() ? Huge() : Int(low, high); }

  // The length of an axis: mostly short, at times around the size of a vector, tile or block.
  int64_t Length() {
    if (Wild()) return OneIn(3) ? 0 : Huge();
    return OneIn(5) ? Pick({15, 16, 17, 19, 31, 32, 33, 48, 64, 65, 97, 193, 260}) : Int(1, 9);
  }

  Dims Shape(int64_t rank) {
    Dims shape;
    while (std::cmp_less(shape.size(), rank)) shape.push_back(Length());
    return shape;
  }

  Dims Permutation(int64_t count) {
    Dims order;
    for (int64_t i = 0; i < count; ++i) {
      order.push_back(i);
      std::swap(order[i], order[i - Int(0, i)]);
    }
    return order;
  }

  std::string Rest() {
    const Bytes rest = std::exchange(bytes_, {});
    return {rest.begin(), rest.end()};
  }

 private:
  uint8_t Byte() {
    if (bytes_.empty()) return 0;
    const uint8_t byte = bytes_.front();
    bytes_ = bytes_.subspan(1);
    return byte;
  }

  Bytes bytes_;
  int wildness_ = 0;  // In 256ths.
};

}  // namespace tilewire::fuzz
