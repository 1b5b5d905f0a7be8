#include "tilewire/engine/ops/top_k/top_k_selector.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <tuple>
#include <variant>

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/tensor/scalar.h"

namespace tilewire {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;
constexpr uint64_t kRankOfNan = std::numeric_limits<uint64_t>::max();

struct Candidate {
  uint64_t rank;  // Lower is better.
  int64_t index;
  uint64_t bits;

  bool operator<(const Candidate& other) const {
    return std::tie(rank, index) < std::tie(other.rank, other.index);
  }
};

// A row's state is this, followed by a heap of up to k candidates with the worst on top.
struct Heap {
  int64_t size;

  Candidate* begin() { return reinterpret_cast<Candidate*>(this + 1); }
  const Candidate* begin() const { return reinterpret_cast<const Candidate*>(this + 1); }
  Candidate* end() { return begin() + size; }
  const Candidate* end() const { return begin() + size; }

  void Offer(const Candidate& candidate, int64_t k) {
    if (size == k) {
      if (!(candidate < *begin())) return;
      PopWorst();
    }
    begin()[size++] = candidate;
    std::push_heap(begin(), end());
  }

  const Candidate& PopWorst() {
    std::pop_heap(begin(), end());
    --size;
    return *end();
  }
};

uint64_t RankOf(const Scalar& value, bool smallest) {
  uint64_t ascending = 0;
  if (const auto* real = std::get_if<double>(&value)) {
    if (std::isnan(*real)) return kRankOfNan;
    const auto bits = std::bit_cast<uint64_t>(*real);
    ascending = (bits & kSignBit) != 0 ? -bits : bits | kSignBit;  // The two zeros tie.
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    ascending = static_cast<uint64_t>(*integer) ^ kSignBit;
  } else {
    ascending = std::get<uint64_t>(value);
  }
  return smallest ? ascending : ~ascending;
}

}  // namespace

TopKSelector::TopKSelector(DType dtype, int64_t k, bool smallest, Isa isa)
    : dtype_(dtype), k_(k), smallest_(smallest), kernels_(&KernelsFor(isa).reduce) {}

int64_t TopKSelector::state_bytes() const {
  return int64_t{sizeof(Heap)} + k_ * int64_t{sizeof(Candidate)};
}

void TopKSelector::Reset(std::byte* state) const { reinterpret_cast<Heap*>(state)->size = 0; }

void TopKSelector::Offer(std::byte* state, const void* values, int64_t count,
                         int64_t first_index) const {
  Heap& heap = *reinterpret_cast<Heap*>(state);
  const auto* elements = static_cast<const std::byte*>(values);
  const int64_t size = SizeOf(dtype_);
  const bool comparable = dtype_ != DType::kFloat16 && dtype_ != DType::kBFloat16;
  for (int64_t i = 0; i < count; ++i) {
    // Most elements of a long row are worse than all that are kept, and vectors skip those.
    if (heap.size == k_ && comparable && heap.begin()->rank != kRankOfNan) {
      const auto* worst = reinterpret_cast<const std::byte*>(&heap.begin()->bits);
      i += kernels_->find_reaching(dtype_, elements + i * size, count - i, worst, smallest_);
      if (i == count) return;
    }
    Candidate candidate = {.index = first_index + i, .bits = 0};
    std::memcpy(&candidate.bits, elements + i * size, size);
    candidate.rank = RankOf(DecodeScalar(&candidate.bits, dtype_), smallest_);
    heap.Offer(candidate, k_);
  }
}

void TopKSelector::Merge(std::byte* state, const std::byte* other) const {
  for (const Candidate& candidate : *reinterpret_cast<const Heap*>(other)) {
    reinterpret_cast<Heap*>(state)->Offer(candidate, k_);
  }
}

void TopKSelector::Finish(std::byte* state, void* values, int64_t* indices) const {
  TakeWorst(state, k_, values, indices);
}

void TopKSelector::TakeWorst(std::byte* state, int64_t count, void* values,
                             int64_t* indices) const {
  const int64_t size = SizeOf(dtype_);
  for (int64_t i = count; i-- > 0;) {
    const Candidate& worst = reinterpret_cast<Heap*>(state)->PopWorst();
    std::memcpy(static_cast<std::byte*>(values) + i * size, &worst.bits, size);
    indices[i] = worst.index;
  }
}

}  // namespace tilewire
