// A matrix times a vector, with the matrix read where it lies, in its own order.
#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/transpose.h"

namespace tilewire::TW_ISA {
namespace {

// A row's chain cannot be split over lanes, so each lane takes a row, with four depth steps to a
// transpose.
TW_INLINE F32 ChainRows(ConstRows rows, const float* vector, int64_t begin, int64_t end) {
  F32 chains{};
  const auto four_steps = [&](int64_t k) TW_INLINE_LAMBDA {
    const auto steps = LoadTransposed<F32>(rows.data + k * sizeof(float), rows.stride);
    Unroll<4>([&](int64_t i) TW_INLINE_LAMBDA {
      chains = Fma(steps.at(i, 0), Splat<F32>(vector[k + i]), chains);
    });
  };
  int64_t k = begin;
  for (; k + 16 <= end; k += 16) {
    Unroll<4>([&](int64_t i) TW_INLINE_LAMBDA { four_steps(k + 4 * i); });
  }
  for (; k < end; ++k) {
    F32 step{};
    for (int64_t r = 0; r < kLanes<F32>; ++r) {
      step[r] = Load<float>(rows.data + r * rows.stride + k * sizeof(float));
    }
    chains = Fma(step, Splat<F32>(vector[k]), chains);
  }
  return chains;
}

void DotStrict(const DotBlock& block) {
  const auto* vector = reinterpret_cast<const float*>(block.vector);
  for (int64_t row = 0; row < block.rows;) {
    // Rows short of a whole vector go one at a time, repeated in every lane.
    const int64_t count = row + kLanes<F32> <= block.rows ? kLanes<F32> : 1;
    const ConstRows rows{block.matrix.data + row * block.matrix.stride,
                         count == 1 ? 0 : block.matrix.stride};
    std::byte* out = block.sums + row * sizeof(float);
    F32 sums = block.accumulate ? LoadFirst<F32>(out, count) : F32{};
    for (int64_t k = 0; k < block.depth; k += kStrictBlockDepth) {
      const F32 chains = ChainRows(rows, vector, k, Min(k + kStrictBlockDepth, block.depth));
      sums = k == 0 && !block.accumulate ? chains : sums + chains;
    }
    StoreFirst(out, sums, count);
    row += count;
  }
}

// Sums along the lanes, for whatever may be added in any order. load(address) reads a V's elements.
template <typename V, typename Element, int kRows, typename F>
TW_INLINE void DotAlongRows(const DotBlock& block, int64_t row, F load) {
  using T = Tile<V, kRows, 2>;
  const auto add = [](V sum, V a, V b) TW_INLINE_LAMBDA {
    if constexpr (std::is_same_v<V, I32>) {
      sum = WrappingAdd(sum, WrappingMultiply(a, b));
      Pin(sum);
      return sum;
    } else {
      return Fma(a, b, sum);
    }
  };
  const auto step = [&](const T& sums, const std::byte* from, int64_t stride,
                        const auto& vector) TW_INLINE_LAMBDA {
    return Map(add, sums, T::From([&](int64_t r, int64_t v) TW_INLINE_LAMBDA {
                 return load(from + r * stride + v * kLanes<V> * sizeof(Element));
               }),
               vector);
  };
  const std::byte* first = block.matrix.data + row * block.matrix.stride;
  T sums{};
  int64_t k = 0;
  for (; k + T::kColumns <= block.depth; k += T::kColumns) {
    sums = step(sums, first + k * sizeof(Element), block.matrix.stride,
                ForColumns<V, T>(block.vector + k * 4));
  }
  if (k < block.depth) {
    std::byte rest[kRows][T::kColumns * sizeof(Element)] = {};
    for (int64_t r = 0; r < kRows; ++r) {
      CopyFew<sizeof(rest[0]) / 2>(rest[r], first + r * block.matrix.stride + k * sizeof(Element),
                                   (block.depth - k) * sizeof(Element));
    }
    sums = step(sums, &rest[0][0], sizeof(rest[0]),
                LoadTile<Tile<V, 1, 2>>(block.vector + k * 4, 0, block.depth - k));
  }
  // Unsigned lanes wrap.
  using Total = std::conditional_t<std::is_same_v<V, I32>, U32, F32>;
  Unroll<kRows>([&](int64_t r) TW_INLINE_LAMBDA {
    std::byte* out = block.sums + (row + r) * 4;
    const auto total = FoldLanes(As<Total>(sums.at(r, 0)) + As<Total>(sums.at(r, 1)),
                                 [](auto a, auto b) { return a + b; });
    Store(out, block.accumulate ? Load<Lane<Total>>(out) + total : total);
  });
}

template <typename V, typename Element>
void DotUnordered(const DotBlock& block) {
  const auto load = [](const std::byte* from) TW_INLINE_LAMBDA {
    if constexpr (std::is_same_v<V, I32>) {
      return LoadWidened<Element>(from);
    } else {
      return Load<V>(from);
    }
  };
  int64_t row = 0;
  for (; row + 4 <= block.rows; row += 4) DotAlongRows<V, Element, 4>(block, row, load);
  for (; row < block.rows; ++row) DotAlongRows<V, Element, 1>(block, row, load);
}

// Adds kSteps of the depth, from k on, to all the sums of a transposed matrix.
template <typename Element, int kSteps>
TW_INLINE void AddSteps(const DotBlock& given, int64_t k) {
  const DotBlock block = given;  // No store can change a copy.
  const auto vector = ForRows<I32, Tile<I32, kSteps, 1>>(block.vector + k * 4);
  const auto add = [&](I32 sums, const std::byte* from, int64_t stride) TW_INLINE_LAMBDA {
    Unroll<kSteps>([&](int64_t i) TW_INLINE_LAMBDA {
      const I32 elements = LoadWidened<Element>(from + i * stride);
      sums = WrappingAdd(sums, WrappingMultiply(elements, vector.at(i, 0)));
      Pin(sums);
    });
    return sums;
  };
  const std::byte* const first = block.matrix.data + k * block.matrix.stride;
  int64_t r = 0;
  for (; r + kLanes<I32> <= block.rows; r += kLanes<I32>) {
    Store(block.sums + r * 4, add(Load<I32>(block.sums + r * 4), first + r, block.matrix.stride));
  }
  const int64_t count = block.rows - r;
  if (count == 0) return;
  std::byte rest[kSteps][kLanes<I32>] = {};
  for (int64_t i = 0; i < kSteps; ++i) {
    CopyFew<kLanes<I32> / 2>(rest[i], first + i * block.matrix.stride + r, count);
  }
  const I32 sums = LoadFirst<I32>(block.sums + r * 4, count);
  StoreFirst(block.sums + r * 4, add(sums, &rest[0][0], sizeof(rest[0])), count);
}

template <typename Element>
void DotTransposed(const DotBlock& block) {
  if (!block.accumulate) __builtin_memset(block.sums, 0, block.rows * 4);
  int64_t k = 0;
  for (; k + 8 <= block.depth; k += 8) AddSteps<Element, 8>(block, k);
  for (; k < block.depth; ++k) AddSteps<Element, 1>(block, k);
}

}  // namespace

void AddMatVecKernels(Kernels& kernels) {
  kernels.gemm.dot = {DotStrict,
                      DotUnordered<F32, float>,
                      DotUnordered<I32, int8_t>,
                      DotUnordered<I32, uint8_t>,
                      DotTransposed<int8_t>,
                      DotTransposed<uint8_t>};
}

}  // namespace tilewire::TW_ISA
