// Combines lines of elements, for resizing, running sums and rotary embeddings.
#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/functions.h"

namespace tilewire::TW_ISA {
namespace {

template <typename V>
void BlendOf(const std::byte* lines, int64_t length, const Tap* taps, int64_t tap_count,
             std::byte* out) {
  ForEachVector<V>(length, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    V sum{};
    for (const Tap* tap = taps; tap != taps + tap_count; ++tap) {
      sum = Fma(LoadAt<V>(lines, tap->line * length + first, lanes), Constant<V>(tap->weight), sum);
    }
    StoreAt(out, first, lanes, sum);
  });
}

void Blend(DType dtype, const std::byte* lines, int64_t length, const Tap* taps, int64_t tap_count,
           std::byte* out) {
  (dtype == DType::kFloat64 ? BlendOf<F64> : BlendOf<F32>)(lines, length, taps, tap_count, out);
}

// Short lines are taken an element at a time, since partial vectors would cost more.
template <typename T>
void AccumulateOf(const std::byte* lines, int64_t count, int64_t length, std::byte* total,
                  std::byte* out) {
  const auto run_down = [&]<typename V>(V /*type*/, int64_t column) TW_INLINE_LAMBDA {
    V sum = Load<V>(total + column * sizeof(T));
    for (int64_t line = 0; line < count; ++line) {
      const size_t at = (line * length + column) * sizeof(T);
      sum = static_cast<V>(sum + Load<V>(lines + at));
      Store(out + at, sum);
    }
    Store(total + column * sizeof(T), sum);
  };
  int64_t column = 0;
  for (; column + kLanes<Vector<T>> <= length; column += kLanes<Vector<T>>) {
    run_down(Vector<T>{}, column);
  }
  for (; column < length; ++column) run_down(T{}, column);
}

void Accumulate(DType dtype, const std::byte* lines, int64_t count, int64_t length,
                std::byte* total, std::byte* out) {
  WithElementType(
      dtype, [&]<typename T>(T) { AccumulateOf<Wrapping<T>>(lines, count, length, total, out); });
}

// Each product is rounded, as it is where a model spells the rotation out.
template <typename V>
void RotateOf(const std::byte* x, const std::byte* cos, const std::byte* sin, int64_t pairs,
              bool interleaved, std::byte* out) {
  if (!interleaved) {
    return ForEachVector<V>(pairs, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
      const V c = LoadAt<V>(cos, first, lanes);
      const V s = LoadAt<V>(sin, first, lanes);
      const V u = LoadAt<V>(x, first, lanes);
      const V v = LoadAt<V>(x, pairs + first, lanes);
      StoreAt(out, first, lanes, u * c - v * s);
      StoreAt(out, pairs + first, lanes, v * c + u * s);
    });
  }
  [&]<size_t... kLane>(std::index_sequence<kLane...>) {
    ForEachVector<V>(2 * pairs, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
      const V c = LoadAt<V>(cos, first / 2, lanes / 2);
      const V s = LoadAt<V>(sin, first / 2, lanes / 2);
      const V own = LoadAt<V>(x, first, lanes);
      const V other = __builtin_shufflevector(own, own, (kLane ^ 1)...);
      const V signed_sin = __builtin_shufflevector(-s, s, (kLane / 2 + kLane % 2 * kLanes<V>)...);
      StoreAt(out, first, lanes,
              own * __builtin_shufflevector(c, c, (kLane / 2)...) + other * signed_sin);
    });
  }(std::make_index_sequence<kLanes<V>>());
}

void Rotate(DType dtype, const std::byte* x, const std::byte* cos, const std::byte* sin,
            int64_t pairs, bool interleaved, std::byte* out) {
  (dtype == DType::kFloat64 ? RotateOf<F64> : RotateOf<F32>)(x, cos, sin, pairs, interleaved, out);
}

}  // namespace

void AddLineKernels(Kernels& kernels) { kernels.lines = {Blend, Accumulate, Rotate}; }

}  // namespace tilewire::TW_ISA
