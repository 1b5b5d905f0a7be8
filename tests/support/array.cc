// Element conversions, random contents and comparisons of plain arrays.
#include "tilewire/tests/support/array.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace tilewire::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A 16-bit IEEE-style float, converted by exact arithmetic on its fields.
class ShortFloat {
 public:
  explicit ShortFloat(DType dtype)
      : fraction_bits_(dtype == DType::kBFloat16 ? 7 : 10),
        min_exponent_(dtype == DType::kBFloat16 ? -126 : -14),
        infinity_(0x7fff >> fraction_bits_ << fraction_bits_) {}

  double Decode(uint16_t bits) const {
    const int magnitude = bits & 0x7fff;
    if (magnitude > infinity_) return std::numeric_limits<double>::quiet_NaN();
    const int binade = std::max((magnitude >> fraction_bits_) - 1, 0);
    const int significand = magnitude - (binade << fraction_bits_);
    const double value = magnitude == infinity_
                             ? kInfinity
                             : std::ldexp(significand, min_exponent_ + binade - fraction_bits_);
    return bits == magnitude ? value : -value;
  }

  // To nearest even.
  uint16_t Encode(double value) const {
    if (std::isnan(value)) return 0x7fff;
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value)) return sign | infinity_;
    const int exponent = std::max(std::ilogb(value), min_exponent_);
    const auto significand =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits_ - exponent)));
    return sign | std::min(((exponent - min_exponent_) << fraction_bits_) + significand, infinity_);
  }

 private:
  int fraction_bits_;
  int min_exponent_;
  int infinity_;
};

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visitor>
auto WithNativeType(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUInt8:
    case DType::kBool:
      return visit(uint8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kUInt16:
      return visit(uint16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kUInt32:
      return visit(uint32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUInt64:
      return visit(uint64_t{});
    default:
      throw std::invalid_argument("the dtype has no C++ type");
  }
}

bool IsShortFloat(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

// Where a block has the float16 that it is scaled by.
std::vector<int64_t> HalvesOf(DType format) {
  if (format == DType::kQ6_K) return {208};
  return IsKQuant(format) ? std::vector<int64_t>{0, 2} : std::vector<int64_t>{0};
}

double DequantizeKQuant(const Array& array, int64_t position) {
  const int64_t block = position / 256 * SizeOf(array.dtype);
  const int64_t run = position % 256 / 32;
  const int64_t lane = position % 32;
  const auto byte = [&](int64_t at) -> int { return array.Raw<uint8_t>(block + at); };
  const auto half = [&](int64_t at) {
    return ShortFloat(DType::kFloat16).Decode(array.Raw<uint16_t>((block + at) / 2));
  };
  if (array.dtype == DType::kQ6_K) {
    const int low = byte(run / 4 * 64 + run % 2 * 32 + lane) >> (run & 2) * 2;
    const int high = byte(128 + run / 4 * 32 + lane) >> run % 4 * 2;
    const int level = low % 16 + 16 * (high % 4) - 32;
    return half(208) * array.Raw<int8_t>(block + 192 + position % 256 / 16) * level;
  }
  const bool has_five = array.dtype == DType::kQ5_K;
  const int level = (byte((has_five ? 48 : 16) + run / 2 * 32 + lane) >> run % 2 * 4) % 16 +
                    (has_five ? 16 * ((byte(16 + lane) >> run) % 2) : 0);
  const int scale = run < 4 ? byte(4 + run) % 64 : byte(8 + run) % 16 + byte(run) / 64 * 16;
  const int minimum = run < 4 ? byte(8 + run) % 64 : byte(8 + run) / 16 + byte(4 + run) / 64 * 16;
  return static_cast<float>(half(0) * scale * level - half(2) * minimum);
}

double Dequantize(const Array& array, int64_t position) {
  if (IsKQuant(array.dtype)) return DequantizeKQuant(array, position);
  const int64_t block = position / 32 * SizeOf(array.dtype);
  const int64_t lane = position % 32;
  const double scale = ShortFloat(DType::kFloat16).Decode(array.Raw<uint16_t>(block / 2));
  if (array.dtype == DType::kQ8_0) return array.Raw<int8_t>(block + 2 + lane) * scale;
  const auto pair = array.Raw<uint8_t>(block + 2 + lane % 16);
  return ((lane < 16 ? pair & 15 : pair >> 4) - 8) * scale;
}

// The element's bits in the low bytes, or all ones for a NaN.
uint64_t CanonicalBits(const Array& array, int64_t position) {
  if (IsFloat(array.dtype) && std::isnan(array.Get(position))) return ~uint64_t{0};
  uint64_t bits = 0;
  std::memcpy(&bits, &array.bytes[position * SizeOf(array.dtype)], SizeOf(array.dtype));
  return bits;
}

Dims IndexAt(int64_t position, DimSpan shape) {
  Dims index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

}  // namespace

Array::Array(DType dtype, DimSpan shape)
    : dtype(dtype), shape(shape.begin(), shape.end()), bytes(BytesOf(dtype, size())) {}

Array::Array(DType dtype, DimSpan shape, const std::vector<double>& values) : Array(dtype, shape) {
  const int64_t count = size();
  if (values.size() != 1 && std::ssize(values) != count) {
    throw std::invalid_argument("the values do not fill the shape");
  }
  for (int64_t i = 0; i < count; ++i) Set(i, values[values.size() == 1 ? 0 : i]);
}

double Array::Get(int64_t position) const {
  if (IsBlockFormat(dtype)) return Dequantize(*this, position);
  if (IsShortFloat(dtype)) return ShortFloat(dtype).Decode(Raw<uint16_t>(position));
  return WithNativeType(dtype,
                        [&]<typename T>(T) { return static_cast<double>(Raw<T>(position)); });
}

void Array::Set(int64_t position, double value) {
  if (IsShortFloat(dtype)) {
    SetRaw(position, ShortFloat(dtype).Encode(value));
  } else {
    WithNativeType(dtype, [&]<typename T>(T) { SetRaw(position, static_cast<T>(value)); });
  }
}

std::vector<double> Array::Values() const {
  std::vector<double> values(size());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = Get(i);
  return values;
}

Array RandomArray(Random& random, DType dtype, DimSpan shape) {
  if (IsFloat(dtype)) return RandomArray(random, dtype, shape, -1, 1);
  if (dtype == DType::kBool) return RandomArray(random, dtype, shape, 0, 1);
  Array array(dtype, shape);
  for (std::byte& byte : array.bytes) byte = static_cast<std::byte>(random.Bits());
  const int64_t width = SizeOf(dtype);
  const IntegerRange range = IsBlockFormat(dtype) ? IntegerRange{} : RangeOf(dtype);
  for (int64_t start = 0; start < std::ssize(array.bytes); start += width) {
    if (IsBlockFormat(dtype)) {
      const double most = IsKQuant(dtype) ? 0.001 : 0.1;
      for (const int64_t at : HalvesOf(dtype)) {
        array.SetRaw((start + at) / 2,
                     ShortFloat(DType::kFloat16).Encode(random.Real(-most, most)));
      }
    } else if (random.OneIn(4)) {
      const int64_t end = random.OneIn(2) ? range.min : range.max;
      std::memcpy(&array.bytes[start], &end, width);
    }
  }
  return array;
}

Array RandomArray(Random& random, DType dtype, DimSpan shape, double low, double high) {
  Array array(dtype, shape);
  for (int64_t i = 0, count = array.size(); i < count; ++i) {
    array.Set(i, IsFloat(dtype) ? random.Real(low, high) : std::floor(random.Real(low, high + 1)));
  }
  return array;
}

void Advance(Dims& index, DimSpan shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return;
    index[axis] = 0;
  }
}

::testing::AssertionResult SameBits(const Array& actual, const Array& expected) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) {
    return ::testing::AssertionFailure()
           << "got " << Name(actual.dtype) << ToString(actual.shape) << ", expected "
           << Name(expected.dtype) << ToString(expected.shape);
  }
  if (actual.bytes == expected.bytes) return ::testing::AssertionSuccess();
  if (IsBlockFormat(actual.dtype)) return ::testing::AssertionFailure() << "the blocks differ";
  std::vector<int64_t> wrong;
  for (int64_t i = 0, count = actual.size(); i < count; ++i) {
    if (CanonicalBits(actual, i) != CanonicalBits(expected, i)) wrong.push_back(i);
  }
  if (wrong.empty()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << wrong.size() << " elements of " << Name(actual.dtype) << ToString(actual.shape)
         << " differ, the last at " << ToString(IndexAt(wrong.back(), actual.shape))
         << ", the first at " << ToString(IndexAt(wrong[0], actual.shape)) << ": got "
         << actual.Get(wrong[0]) << ", expected " << expected.Get(wrong[0]);
}

double MaxError(const Array& actual, const Array& expected) {
  if (actual.shape != expected.shape) return kInfinity;
  double worst = 0;
  for (int64_t i = 0, count = actual.size(); i < count; ++i) {
    const double error = std::abs(actual.Get(i) - expected.Get(i));
    if (std::isnan(error)) return kInfinity;
    worst = std::max(worst, error);
  }
  return worst;
}

uint64_t Hash(const Array& array, uint64_t seed) {
  const auto mix = [&seed](uint64_t word) {
    for (int shift = 0; shift < 64; shift += 8) {
      seed = (seed ^ ((word >> shift) & 0xff)) * 0x100000001b3;
    }
  };
  for (const int64_t length : array.shape) mix(length);
  if (IsBlockFormat(array.dtype)) {
    for (const std::byte byte : array.bytes) mix(std::to_integer<uint64_t>(byte));
  } else {
    for (int64_t i = 0, count = array.size(); i < count; ++i) mix(CanonicalBits(array, i));
  }
  return seed;
}

}  // namespace tilewire::test
