// What the engine needs to know of the processor that it runs on.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace tilewire {

// The instruction sets. Within an architecture, a later set is preferred.
enum class Isa : uint8_t {
  kPortable,
  kAvx2,
  kAvxVnni,
  kAvx512,
  kAvx512Vnni,
  kAvx512Bf16,
  kNeon,
  kNeonDotprod,
  kNeonI8mm,
};

// Returns "portable", "avx2", "avx_vnni", "avx512", "avx512_vnni", "avx512_bf16", "neon",
// "neon_dotprod" or "neon_i8mm".
const char* Name(Isa isa);
std::optional<Isa> ParseIsa(std::string_view name);

// The sets that this processor can run, the best last.
std::vector<Isa> SupportedIsas();

// The processor that plans are made for. Any supported set and any number of threads give the same
// strict results.
struct Cpu {
  Isa isa = Isa::kPortable;
  int threads = 1;
  int64_t l1_bytes = int64_t{32} << 10;   // The size of one core's first-level data cache.
  int64_t l2_bytes = int64_t{512} << 10;  // One core's share of the second-level cache.
};

// The best instruction set, the cache sizes, and as many threads as affinity and quota allow.
Cpu DetectCpu();

}  // namespace tilewire
