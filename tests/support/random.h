// Seeded random numbers that are the same with every standard library and on every architecture.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <utility>

#include "tilewire/engine/tensor/shape.h"

namespace tilewire::test {

// Compilers evaluate a call's arguments in different orders, so draw at most once among them.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // SplitMix64.
  uint64_t Bits() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  // Both bounds are included.
  int64_t Int(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Bits() % static_cast<uint64_t>(high - low + 1));
  }

  double Real(double low, double high) {
    return low + (high - low) * (static_cast<double>(Bits() >> 11) * 0x1p-53);
  }

  bool OneIn(int64_t count) { return Int(1, count) == 1; }

  template <typename Choices>
  auto Pick(const Choices& choices) {
    return *std::next(std::begin(choices), Int(0, std::ssize(choices) - 1));
  }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, std::ssize(choices) - 1)];
  }

  Dims Permutation(int64_t count) {
    Dims order;
    for (int64_t i = 0; i < count; ++i) {
      order.push_back(i);
      std::swap(order[i], order[Int(0, i)]);
    }
    return order;
  }

 private:
  uint64_t state_;
};

}  // namespace tilewire::test
