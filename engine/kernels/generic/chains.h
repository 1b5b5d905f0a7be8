// Folds a row in interleaved chains. An element's chain follows from its index alone, so neither
// the vector width nor zeros after the row's end change a sum.
#pragma once

#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/tile.h"

namespace tilewire::TW_ISA {

// This gives the same number of chains on every instruction set.
inline constexpr int kChainBytes = 64;

// The first `lanes` lanes of `x`, and the others of `rest`.
template <typename V>
TW_INLINE V KeepFirst(V x, int64_t lanes, V rest) {
  if (lanes >= kLanes<V>) return x;
  return LaneNumbers<V>() < static_cast<Lane<V>>(lanes) ? x : rest;
}

inline constexpr int kChainVectors = kChainBytes / kVectorBytes;

// Calls f(vector of the chains, first, lanes) for each vector's worth of a row.
template <typename V, typename F>
TW_INLINE void ForEachLink(int64_t count, F f) {
  constexpr int64_t kChains = kChainVectors * kLanes<V>;
  const auto extend = [&](int64_t first, int64_t left) TW_INLINE_LAMBDA {
    Unroll<kChainVectors>([&](int64_t i) TW_INLINE_LAMBDA {
      const int64_t lanes = Min(left - i * kLanes<V>, kLanes<V>);
      if (lanes > 0) f(i, first + i * kLanes<V>, lanes);
    });
  };
  int64_t first = 0;
  for (; first + kChains <= count; first += kChains) extend(first, kChains);
  extend(first, count - first);
}

template <typename V, typename F>
TW_INLINE Lane<V> JoinChains(V (&chains)[kChainVectors], F combine) {
  for (int half = kChainVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 2
    for (int i = 0; i < half; ++i) chains[i] = combine(chains[i], chains[i + half]);
  }
  return FoldLanes(chains[0], combine);
}

// Combines term(first, lanes) over a row.
template <typename V, typename Term, typename F>
TW_INLINE Lane<V> Fold(int64_t count, Lane<V> identity, Term term, F combine) {
  const V nothing = Splat<V>(identity);
  V chains[kChainVectors];
  Unroll<kChainVectors>([&](int64_t i) TW_INLINE_LAMBDA { chains[i] = nothing; });
  ForEachLink<V>(count, [&](int64_t i, int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
    chains[i] = combine(chains[i], KeepFirst(term(first, lanes), lanes, nothing));
  });
  return JoinChains(chains, combine);
}

inline constexpr auto kAdd = [](auto sum, auto x) TW_INLINE_LAMBDA { return sum + x; };

template <typename V>
TW_INLINE auto ElementsOf(const std::byte* x) {
  return [x](int64_t first, int64_t lanes) TW_INLINE_LAMBDA { return LoadAt<V>(x, first, lanes); };
}

}  // namespace tilewire::TW_ISA
