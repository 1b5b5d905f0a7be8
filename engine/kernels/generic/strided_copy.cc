// Copies between any strides: rows, fills, reversals, every other element, and transposes.
#include <utility>

#include "tilewire/engine/kernels/generic/families.h"
#include "tilewire/engine/kernels/generic/tile.h"

namespace tilewire::TW_ISA {
namespace {

// The lanes kPick(0), kPick(1), ... of `a` and `b` side by side.
template <auto kPick, typename V, int... kLane>
TW_INLINE V Shuffle(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b,
                                 std::integral_constant<int, kPick(kLane, kLanes<V>)>::value...);
}
template <auto kPick, typename V>
TW_INLINE V Shuffle(V a, V b) {
  return Shuffle<kPick>(a, b, std::make_integer_sequence<int, kLanes<V>>());
}

constexpr int Reversed(int lane, int lanes) { return lanes - 1 - lane; }
constexpr int Even(int lane, int /*lanes*/) { return 2 * lane; }
constexpr int Odd(int lane, int /*lanes*/) { return 2 * lane + 1; }
// Picks the even elements where the second vector begins with the last lane of the first.
constexpr int EvenOverlapping(int lane, int lanes) { return 2 * lane + (2 * lane < lanes ? 0 : 1); }
constexpr int ZipLow(int lane, int lanes) { return lane / 2 + lane % 2 * lanes; }
constexpr int ZipHigh(int lane, int lanes) { return ZipLow(lane, lanes) + lanes / 2; }

// Covers `count` >= `step` elements with calls of f(first). The last overlaps the one before it.
template <typename F>
TW_INLINE void Cover(int64_t count, int64_t step, F f) {
  for (int64_t first = 0; first + step < count; first += step) f(first);
  f(count - step);
}

// The block is taken by value, so that the compiler knows that stores leave it alone.
template <typename T, typename F>
TW_INLINE void ForEachPlane(const T* from, T* to, CopyBlock block, F f) {
  for (int64_t plane = 0; plane < block.planes.count; ++plane) {
    f(from + plane * block.planes.from, to + plane * block.planes.to);
  }
}

template <typename T, typename F>
TW_INLINE void ForEachRow(const T* from, T* to, CopyBlock block, F f) {
  ForEachPlane(from, to, block, [&](const T* in, T* out) TW_INLINE_LAMBDA {
    for (int64_t row = 0; row < block.rows.count; ++row) {
      f(in + row * block.rows.from, out + row * block.rows.to);
    }
  });
}

template <typename T>
void CopyEach(const T* from, T* to, const CopyBlock& block) {
  const CopyLoop loop = block.columns;
  ForEachRow(from, to, block, [&](const T* in, T* out) TW_INLINE_LAMBDA {
#pragma GCC unroll 4
    for (int64_t i = 0; i < loop.count; ++i) Store(out + i * loop.to, Load<T>(in + i * loop.from));
  });
}

// The vector of the elements in[first * kStride], in[(first + 1) * kStride], ...
template <int kStride, typename V>
TW_INLINE V LoadStrided(const Lane<V>* in, int64_t first) {
  if constexpr (kStride == 0) {
    return Splat<V>(Load<Lane<V>>(in));
  } else if constexpr (kStride == 1) {
    return Load<V>(in + first);
  } else if constexpr (kStride == 2) {
    return Shuffle<EvenOverlapping>(Load<V>(in + 2 * first),
                                    Load<V>(in + 2 * first + kLanes<V> - 1));
  } else {
    return Shuffle<Reversed>(Load<V>(in - first - (kLanes<V> - 1)), V{});
  }
}

// Writes adjacent columns with the widest vectors that fit in a row.
template <int kStride, int kBytes = kVectorBytes, typename T>
void CopyRows(const T* from, T* to, const CopyBlock& block) {
  if constexpr (kBytes == sizeof(T) || (kStride != 1 && kBytes < 16)) {
    CopyEach(from, to, block);
  } else {
    using V = Vector<T, kBytes>;
    const int64_t count = block.columns.count;
    if (count < kLanes<V>) return CopyRows<kStride, kBytes / 2>(from, to, block);
    if (kStride == 1 && count == kLanes<V>) {
      return ForEachRow(from, to, block, [](const T* in, T* out) { Store(out, Load<V>(in)); });
    }
    ForEachRow(from, to, block, [&](const T* in, T* out) TW_INLINE_LAMBDA {
      Cover(count, kLanes<V>, [&](int64_t first) TW_INLINE_LAMBDA {
        Store(out + first, LoadStrided<kStride, V>(in, first));
      });
    });
  }
}

// A perfect shuffle of all the lanes of a row of vectors, which doubles each lane's position modulo
// the last. Repeating it, or its inverse, transposes a matrix of which one side is a power of two.
template <int kTimes, bool kInverse, typename Row>
TW_INLINE Row Riffle(Row row) {
  constexpr int kHalf = Row::kVectors / 2;
  Unroll<kTimes>([&](int64_t) TW_INLINE_LAMBDA {
    row = Row::From([&](int64_t, int64_t i) TW_INLINE_LAMBDA {
      const auto a = row.at(0, kInverse ? i % kHalf * 2 : i / 2);
      const auto b = row.at(0, kInverse ? i % kHalf * 2 + 1 : i / 2 + kHalf);
      if (kInverse) return i < kHalf ? Shuffle<Even>(a, b) : Shuffle<Odd>(a, b);
      return i % 2 == 0 ? Shuffle<ZipLow>(a, b) : Shuffle<ZipHigh>(a, b);
    });
  });
  return row;
}

// Transposes between kWays separate rows and their interleaved elements, where kWays elements are
// too few to fill a vector.
template <typename T, int kWays>
struct Interleaving {
  using V = Vector<T, 16>;
  static constexpr int kVectorsInWay = kWays % 2 + 1;
  static constexpr int kLength = kVectorsInWay * kLanes<V>;
  using Row = Tile<V, 1, kWays * kVectorsInWay>;

  TW_INLINE static int64_t OffsetOfVector(int64_t i, int64_t stride) {
    return i / kVectorsInWay * stride + i % kVectorsInWay * kLanes<V>;
  }

  static void Join(const T* in, int64_t stride, T* out, int64_t length) {
    for (int64_t next = 0; next < length; next += kLength) {
      constexpr bool kInverse = kWays % 2 == 1;
      const int64_t first = Min(next, length - kLength);
      const Row ways = Row::From([&](int64_t, int64_t i) TW_INLINE_LAMBDA {
        return Load<V>(in + first + OffsetOfVector(i, stride));
      });
      StoreTile(Riffle<__builtin_ctz(kInverse ? kLength : kWays), kInverse>(ways),
                reinterpret_cast<std::byte*>(out + first * kWays), 0);
    }
  }

  static void Split(const T* in, T* out, int64_t stride, int64_t length) {
    for (int64_t next = 0; next < length; next += kLength) {
      const int64_t first = Min(next, length - kLength);
      const Row ways = Riffle<__builtin_ctz(kLength), false>(
          LoadTile<Row>(reinterpret_cast<const std::byte*>(in + first * kWays), 0));
      Row::ForEach([&](int64_t, int64_t i) TW_INLINE_LAMBDA {
        Store(out + first + OffsetOfVector(i, stride), ways.at(0, i));
      });
    }
  }
};

// Copies the block if it is a transpose that Interleaving handles, and returns whether it was.
template <int kWays, typename T>
bool TryInterleaving(const T* from, T* to, const CopyBlock& block) {
  if constexpr (kWays * sizeof(T) < 16) {
    using Ways = Interleaving<T, kWays>;
    const CopyLoop rows = block.rows;
    const CopyLoop columns = block.columns;
    if (columns.count == kWays && rows.to == kWays && rows.count >= Ways::kLength) {
      ForEachPlane(from, to, block,
                   [&](const T* in, T* out) { Ways::Join(in, columns.from, out, rows.count); });
      return true;
    }
    if (rows.count == kWays && columns.from == kWays && columns.count >= Ways::kLength) {
      ForEachPlane(from, to, block,
                   [&](const T* in, T* out) { Ways::Split(in, out, rows.to, columns.count); });
      return true;
    }
  }
  return false;
}

template <typename T>
void Transpose(const T* from, T* to, const CopyBlock& block) {
  if (TryInterleaving<2>(from, to, block) || TryInterleaving<3>(from, to, block) ||
      TryInterleaving<4>(from, to, block) || TryInterleaving<8>(from, to, block)) {
    return;
  }
  constexpr int64_t kSize = sizeof(T);
  ForEachPlane(from, to, block, [&](const T* in, T* out) {
    TransposeElements(kSize, reinterpret_cast<const std::byte*>(in), block.columns.from * kSize,
                      reinterpret_cast<std::byte*>(out), block.rows.to * kSize, block.columns.count,
                      block.rows.count);
  });
}

// Transposes small tiles that are dense on one side and lie side by side on the other. Many at a
// time make one wide transpose, for which a buffer gathers them. Returns whether the block was of
// this sort.
template <typename T>
bool TryTransposingTiles(const T* from, T* to, const CopyBlock& block) {
  constexpr int64_t kCapacity = 4096 / sizeof(T);
  const auto [planes, rows, columns] = block;
  const int64_t tile = rows.count * columns.count;
  const bool packs = rows.to == columns.count && planes.from == rows.count;
  const bool unpacks = columns.from == rows.count && planes.to == columns.count;
  if (planes.count == 1 || tile > kSmallTileElements || !(packs || unpacks)) return false;

  alignas(kVectorBytes) T buffer[kCapacity];
  for (int64_t first = 0; first < planes.count; first += kCapacity / tile) {
    const int64_t count = Min(kCapacity / tile, planes.count - first);
    const T* in = from + first * planes.from;
    T* out = to + first * planes.to;
    if (packs) {
      Transpose(in, buffer, {.rows = {count * rows.count, 1, rows.to}, .columns = columns});
      CopyRows<1>(buffer, out, {.rows = {count, tile, planes.to}, .columns = {tile}});
    } else {
      CopyRows<1>(in, buffer, {.rows = {count, planes.from, tile}, .columns = {tile}});
      Transpose(buffer, out, {.rows = rows, .columns = {count * columns.count, columns.from, 1}});
    }
  }
  return true;
}

template <typename T>
void StridedCopy(const std::byte* from_bytes, std::byte* to_bytes, const CopyBlock& block) {
  // From this row size on, memcpy makes up for the cost of calling it.
  constexpr int64_t kLongRowBytes = 1024;
  const auto* from = reinterpret_cast<const T*>(from_bytes);
  auto* to = reinterpret_cast<T*>(to_bytes);
  if (block.columns.to != 1) return CopyEach(from, to, block);
  switch (block.columns.from) {
    case 1:
      if (const int64_t bytes = block.columns.count * int64_t{sizeof(T)}; bytes >= kLongRowBytes) {
        return ForEachRow(from, to, block,
                          [&](const void* in, void* out) { __builtin_memcpy(out, in, bytes); });
      }
      return CopyRows<1>(from, to, block);
    case 0:
      return CopyRows<0>(from, to, block);
    case -1:
      return CopyRows<-1>(from, to, block);
    case 2:
      // Short rows do better as a transpose.
      if (block.rows.from == 1 && block.rows.count > 1 &&
          block.columns.count < kLanes<Vector<T, 16>>)
        break;
      return CopyRows<2>(from, to, block);
    default:
      break;
  }
  if (block.rows.from != 1 || block.rows.count == 1) return CopyEach(from, to, block);
  if (!TryTransposingTiles(from, to, block)) Transpose(from, to, block);
}

}  // namespace

void AddStridedCopyKernels(Kernels& kernels) {
  kernels.strided_copy[0] = StridedCopy<uint8_t>;
  kernels.strided_copy[1] = StridedCopy<uint16_t>;
  kernels.strided_copy[2] = StridedCopy<uint32_t>;
  kernels.strided_copy[3] = StridedCopy<uint64_t>;
}

}  // namespace tilewire::TW_ISA
