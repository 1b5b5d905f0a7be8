// Converts any number or bool to any other. Each goes through double, int64 or uint64, which hold
// it exactly, so there is a loop for each type and not for each pair of them.
#include <limits>

#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/families.h"

namespace tilewire::TW_ISA {
namespace {

template <typename T>
using Widest =
    std::conditional_t<std::is_floating_point_v<T>, double,
                       std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>>;

// Rounds towards zero and saturates. NaN gives 0.
template <typename T>
TW_INLINE auto Truncate(F64 x) {
  using Wide = Vector<Widest<T>>;
  constexpr T kLeast = std::numeric_limits<T>::min();
  constexpr T kGreatest = std::numeric_limits<T>::max();
  constexpr double kBeyond = static_cast<double>((kGreatest >> 1) + 1) * 2;
  const Wide inside = Convert<Wide>(x < kBeyond ? Max(x, Splat<F64>(kLeast)) : F64{});
  return x >= kBeyond ? Wide{} + kGreatest : inside;
}

template <typename From, typename To>
void ConvertArray(const std::byte* in, std::byte* out, int64_t count) {
  ForEachVector<F64>(count, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    const auto x = LoadAt<LanesLike<From, F64>>(in, first, lanes);
    if constexpr (std::is_same_v<To, bool>) {
      StoreAt(out, first, lanes, ToBools(x != 0));
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      StoreAt(out, first, lanes, Convert<LanesLike<To, F64>>(Truncate<To>(x)));
    } else {
      StoreAt(out, first, lanes, Convert<LanesLike<To, F64>>(x));
    }
  });
}

template <typename Wide>
void FromWidest(const std::byte* in, DType to, std::byte* out, int64_t count) {
  if (to == DType::kBool) return ConvertArray<Wide, bool>(in, out, count);
  WithElementType(to, [&]<typename To>(To) { ConvertArray<Wide, To>(in, out, count); });
}

void AsType(DType from, const std::byte* in, DType to, std::byte* out, int64_t count) {
  constexpr int64_t kBatch = 512;
  std::byte bools[kBatch];
  std::byte widened[kBatch * sizeof(double)];
  const int64_t to_bytes =
      to == DType::kBool ? 1 : WithElementType(to, [](auto x) { return int64_t{sizeof(x)}; });
  WithElementType(from == DType::kBool ? DType::kUInt8 : from, [&]<typename From>(From) {
    for (int64_t first = 0; first < count; first += kBatch) {
      const int64_t batch = Min(count - first, kBatch);
      const std::byte* source = in + first * sizeof(From);
      if (from == DType::kBool) {
        ConvertArray<uint8_t, bool>(source, bools, batch);
        source = bools;
      }
      ConvertArray<From, Widest<From>>(source, widened, batch);
      FromWidest<Widest<From>>(widened, to, out + first * to_bytes, batch);
    }
  });
}

}  // namespace

void AddAsTypeKernels(Kernels& kernels) { kernels.elements.astype = AsType; }

}  // namespace tilewire::TW_ISA
