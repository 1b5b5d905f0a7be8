#include "tilewire/engine/runtime/cpu.h"

#include <cpuinfo.h>

#include <algorithm>
#include <array>
#include <cstddef>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "tilewire/engine/runtime/resources.h"

namespace tilewire {
namespace {

constexpr std::array kNames = {"portable",    "avx2", "avx_vnni",     "avx512",
                               "avx512_vnni", "neon", "neon_dotprod", "neon_i8mm"};

// Bytes of a cache for each of the cores that share it, within what block sizes can sensibly
// follow.
int64_t CoreShare(const cpuinfo_cache* cache, int64_t least, int64_t most, int64_t unknown) {
  if (cache == nullptr || cache->size == 0) return unknown;
  const int64_t threads_per_core = std::max(cpuinfo_get_core(0)->processor_count, 1U);
  const int64_t cores = std::max<int64_t>(cache->processor_count / threads_per_core, 1);
  return std::clamp(cache->size / cores, least, most);
}

}  // namespace

const char* Name(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

std::optional<Isa> ParseIsa(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Isa>(found - kNames.begin());
}

// Debian's cpuinfo knows neither AVX-VNNI nor i8mm, so the features come from the system.
std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas = {Isa::kPortable};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("f16c")) {
    return isas;
  }
  isas.push_back(Isa::kAvx2);
  if (__builtin_cpu_supports("avxvnni")) isas.push_back(Isa::kAvxVnni);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back(Isa::kAvx512);
    if (__builtin_cpu_supports("avx512vnni")) isas.push_back(Isa::kAvx512Vnni);
  }
#elif defined(__aarch64__)
  isas.push_back(Isa::kNeon);
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    isas.push_back(Isa::kNeonDotprod);
    if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) isas.push_back(Isa::kNeonI8mm);
  }
#endif
  return isas;
}

Cpu DetectCpu() {
  Cpu cpu{.isa = SupportedIsas().back(), .threads = AvailableThreads()};
  if (cpuinfo_initialize()) {
    cpu.l1_bytes = CoreShare(cpuinfo_get_l1d_cache(0), 16 << 10, 128 << 10, cpu.l1_bytes);
    cpu.l2_bytes = CoreShare(cpuinfo_get_l2_cache(0), 256 << 10, 2 << 20, cpu.l2_bytes);
  }
  return cpu;
}

}  // namespace tilewire
