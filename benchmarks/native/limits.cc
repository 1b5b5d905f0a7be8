// Loops of nothing but independent multiply-adds, or of nothing but loads.
#include "tilewire/benchmarks/native/limits.h"

#include <algorithm>
#include <barrier>
#include <chrono>
#include <functional>
#include <iostream>
#include <thread>
#include <vector>

#include "tilewire/benchmarks/native/work.h"

namespace tilewire::bench {
namespace {

constexpr int64_t kSteps = 1'000'000;
// Enough chains in flight to hide any processor's latency.
constexpr int kChains = 12;

// kSteps times, `instructions` for each chain, whose register has the number \r.
#define TW_EACH_CHAIN(instructions) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr\n"
#if defined(__x86_64__)
#define TW_LOOP(instructions)                                                                    \
  [] {                                                                                           \
    int64_t left = kSteps;                                                                       \
    asm volatile("vzeroall\n1:\n" TW_EACH_CHAIN(instructions) "dec %0\njnz 1b\nvzeroupper"       \
                 : "+r"(left)                                                                    \
                 :                                                                               \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                \
  }
#else
#define TW_LOOP(instructions)                                                                      \
  [] {                                                                                             \
    int64_t left = kSteps;                                                                         \
    asm volatile(                                                                                  \
        ".arch armv8.2-a+dotprod+i8mm\n1:\n" TW_EACH_CHAIN(instructions) "subs %0, %0, 1\nb.ne 1b" \
        : "+r"(left)                                                                               \
        :                                                                                          \
        : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11");         \
  }
#endif

struct Peak {
  const char* name;
  // The sets from `least` to `most` can run the loop.
  Isa least;
  Isa most;
  // For one chain in one step.
  int operations;
  void (*loop)();
};

// clang-format off
const Peak kPeaks[] = {
#if defined(__x86_64__)
    {"f32", Isa::kAvx2, Isa::kAvxVnni, 16, TW_LOOP(R"(vfmadd231ps %%ymm14, %%ymm15, %%ymm\r)")},
    {"f32", Isa::kAvx512, Isa::kAvx512Bf16, 32, TW_LOOP(R"(vfmadd231ps %%zmm14, %%zmm15, %%zmm\r)")},
    {"int8", Isa::kAvx2, Isa::kAvx2, 32,
     TW_LOOP(R"(vpmaddwd %%ymm14, %%ymm15, %%ymm13; vpaddd %%ymm13, %%ymm\r, %%ymm\r)")},
    {"int8", Isa::kAvx512, Isa::kAvx512, 64,
     TW_LOOP(R"(vpmaddwd %%zmm14, %%zmm15, %%zmm13; vpaddd %%zmm13, %%zmm\r, %%zmm\r)")},
    {"int8", Isa::kAvxVnni, Isa::kAvxVnni, 64, TW_LOOP(R"(%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\r)")},
    {"int8", Isa::kAvx512Vnni, Isa::kAvx512Bf16, 128, TW_LOOP(R"(vpdpbusd %%zmm14, %%zmm15, %%zmm\r)")},
#else
    {"f32", Isa::kNeon, Isa::kNeonI8mm, 8, TW_LOOP(R"(fmla v\r\().4s, v14.4s, v15.4s)")},
    {"int8", Isa::kNeon, Isa::kNeon, 8, TW_LOOP(R"(smlal v\r\().4s, v14.4h, v15.4h)")},
    {"int8", Isa::kNeonDotprod, Isa::kNeonDotprod, 32, TW_LOOP(R"(sdot v\r\().4s, v14.16b, v15.16b)")},
    {"int8", Isa::kNeonI8mm, Isa::kNeonI8mm, 64, TW_LOOP(R"(smmla v\r\().4s, v14.16b, v15.16b)")},
#endif
};
// clang-format on

// The shortest of several times that all threads together take for body(thread).
double BestSeconds(int threads, int trials, const std::function<void(int thread)>& body) {
  std::vector<std::chrono::steady_clock::time_point> marks;
  marks.reserve(trials + 1);
  std::barrier line(threads,
                    [&marks]() noexcept { marks.push_back(std::chrono::steady_clock::now()); });
  {
    std::vector<std::jthread> team(threads);
    for (int thread = 0; thread < threads; ++thread) {
      team[thread] = std::jthread([&, thread] {
        line.arrive_and_wait();
        for (int trial = 0; trial < trials; ++trial) {
          body(thread);
          line.arrive_and_wait();
        }
      });
    }
  }
  auto best = std::chrono::duration<double>::max();
  for (int trial = 0; trial < trials; ++trial) {
    best = std::min<std::chrono::duration<double>>(best, marks[trial + 1] - marks[trial]);
  }
  return best.count();
}

// Reads four streams at once, which keeps more cache misses in flight than one.
#if defined(__x86_64__)
__attribute__((target_clones("avx2", "default")))
#endif
void ReadAll(const std::byte* data, int64_t bytes) {
  using Vector = uint64_t __attribute__((vector_size(32)));
  const auto* vectors = reinterpret_cast<const Vector*>(data);
  const int64_t quarter = bytes / 4 / int64_t{sizeof(Vector)};
  Vector sum{};
  for (int64_t i = 0; i < quarter; ++i) {
    sum ^=
        (vectors[i] ^ vectors[quarter + i]) ^ (vectors[2 * quarter + i] ^ vectors[3 * quarter + i]);
  }
  asm volatile("" : : "r"(sum[0] ^ sum[1] ^ sum[2] ^ sum[3]) : "memory");
}

}  // namespace

void PrintLimits(Isa isa, int threads) {
  for (const Peak& peak : kPeaks) {
    if (isa < peak.least || isa > peak.most) continue;
    const double seconds = BestSeconds(threads, 12, [&peak](int /*thread*/) { peak.loop(); });
    std::cout << peak.name
              << " peak (GOP/s): " << 1e-9 * kSteps * kChains * peak.operations * threads / seconds
              << '\n';
  }
  const Memory memory(int64_t{128} << 20);
  for (const int64_t kibibytes : {256, 2048, 8192, 16384, 32768, 65536, 131072}) {
    const int64_t share = kibibytes * 1024 / threads / 1024 * 1024;
    const int64_t passes = std::max<int64_t>(65536 / kibibytes, 1);
    const double seconds = BestSeconds(threads, 5, [&](int thread) {
      for (int64_t pass = 0; pass < passes; ++pass) ReadAll(memory.data() + thread * share, share);
    });
    std::cout << "reading " << kibibytes
              << " KiB (GB/s): " << 1e-9 * static_cast<double>(share * threads * passes) / seconds
              << '\n';
  }
}

}  // namespace tilewire::bench
