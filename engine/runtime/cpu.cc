#include "tilewire/engine/runtime/cpu.h"

#include <algorithm>
#include <array>
#include <cstddef>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "tilewire/engine/runtime/resources.h"

namespace tilewire {
namespace {

constexpr std::array kNames = {"portable",    "avx2", "avx_vnni",     "avx512",   "avx512_vnni",
                               "avx512_bf16", "neon", "neon_dotprod", "neon_i8mm"};

// The share of a cache that block sizes follow.
int64_t CacheBytes(int level, int64_t least, int64_t most, int64_t unknown) {
  const int64_t bytes = CacheBytesPerCore(level);
  return bytes == 0 ? unknown : std::clamp(bytes, least, most);
}

#if defined(__x86_64__)
// The registers are all zero for a leaf that the processor lacks.
struct CpuidLeaf {
  CpuidLeaf(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }

  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool HasAll(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The compiler's own test of features answers only for the vendors that it knows.
void AddExtensions(std::vector<Isa>& isas) {
  constexpr unsigned kYmmState = 0x06;
  constexpr unsigned kZmmState = 0xe6;
  const CpuidLeaf features(7, 0);
  if (!HasAll(CpuidLeaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return;
  unsigned saved = 0;  // The registers that the operating system keeps for each thread.
  asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  if (!HasAll(saved, kYmmState) || !HasAll(features.ebx, bit_AVX2)) return;
  isas.push_back(Isa::kAvx2);
  const unsigned newer = features.eax >= 1 ? CpuidLeaf(7, 1).eax : 0;
  if (HasAll(newer, bit_AVXVNNI)) isas.push_back(Isa::kAvxVnni);
  if (!HasAll(saved, kZmmState) ||
      !HasAll(features.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
    return;
  }
  isas.push_back(Isa::kAvx512);
  if (!HasAll(features.ecx, bit_AVX512VNNI)) return;
  isas.push_back(Isa::kAvx512Vnni);
  if (HasAll(newer, bit_AVX512BF16)) isas.push_back(Isa::kAvx512Bf16);
}
#elif defined(__aarch64__)
void AddExtensions(std::vector<Isa>& isas) {
  isas.push_back(Isa::kNeon);
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return;
  isas.push_back(Isa::kNeonDotprod);
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) isas.push_back(Isa::kNeonI8mm);
}
#else
void AddExtensions(std::vector<Isa>& /*isas*/) {}
#endif

}  // namespace

const char* Name(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

std::optional<Isa> ParseIsa(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Isa>(found - kNames.begin());
}

std::vector<Isa> SupportedIsas() {
  // CPUID is slow in a virtual machine.
  static const std::vector<Isa> kIsas = [] {
    std::vector<Isa> isas = {Isa::kPortable};
    AddExtensions(isas);
    return isas;
  }();
  return kIsas;
}

Cpu DetectCpu() {
  static const int64_t kL1Bytes = CacheBytes(1, 16 << 10, 128 << 10, Cpu().l1_bytes);
  static const int64_t kL2Bytes = CacheBytes(2, 256 << 10, 2 << 20, Cpu().l2_bytes);
  return {SupportedIsas().back(), AvailableThreads(), kL1Bytes, kL2Bytes};
}

}  // namespace tilewire
