// One product or convolution to be timed, as a command line describes it, and its operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace tilewire::bench {

using Lengths = std::vector<int64_t>;

// Products give float32, or int32 from uint8 x int8. Convolutions add a bias, and those of
// uint8 x int8 requantize each channel to uint8.
enum class Type : uint8_t { kF32, kBf16, kInt8, kQ4 };

inline constexpr int32_t kOutputZeroPoint = 128;

struct Work {
  bool conv = false;
  Type type = Type::kF32;
  // The second operand stays the same, so it may be packed ahead.
  bool resident = true;
  int threads = 1;
  int64_t batch = 1;

  // A product of row-major matrices. Q4_0 weights are [n, k].
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;

  // A convolution with the same window along every axis.
  Lengths image;
  int64_t channels = 0;
  int64_t outputs = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool channels_last = false;

  int64_t pad() const { return dilation * (kernel / 2); }
  Lengths OutputImage() const;
  // In the order of memory.
  Lengths FirstShape() const;
  Lengths SecondShape() const;
  int64_t ResultElements() const;
  // The multiply-adds for each of them.
  int64_t Depth() const;
};

// Zeroed, aligned bytes, on huge pages if there are many, as NumPy would allocate them.
class Memory {
 public:
  explicit Memory(int64_t bytes = 0);

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  int64_t size() const { return size_; }

 private:
  std::unique_ptr<void, decltype(&std::free)> data_;
  int64_t size_;
};

struct Operands {
  // Zeros.
  explicit Operands(const Work& work);

  Memory first;
  Memory second;
  // Of a convolution, for each output channel.
  Memory bias;
  Memory scales;
};

// Reads the files "first", "second", "bias" and "scales" in `folder`.
Operands LoadOperands(const Work& work, const std::string& folder);
Operands RandomOperands(const Work& work);

}  // namespace tilewire::bench
