// Seeded problems. Half are in the plain layouts that have fast paths, and half in any layout.
#pragma once

#include <cstdint>
#include <string>

#include "tilewire/tests/engine/oracle/problem.h"

namespace tilewire::test {

// The types that the operands are drawn from.
enum class Types : uint8_t { kFloat32, kAnyFloat, kInteger, kBlocks };

inline constexpr Types kAllTypes[] = {Types::kFloat32, Types::kAnyFloat, Types::kInteger,
                                      Types::kBlocks};
inline constexpr Types kElementTypes[] = {Types::kFloat32, Types::kAnyFloat, Types::kInteger};

// Names the instances of a parameterized test.
std::string NameOfTypes(const ::testing::TestParamInfo<Types>& info);

// Multiply-adds: as many as the oracle does in no time, and enough to share among several threads.
inline constexpr int64_t kSmallWork = 150'000;
inline constexpr int64_t kSharedWork = 6'000'000;

// A random shape takes at most `work`; beyond kSmallWork, it takes at least half of that.
//
// Each problem has random types, zero points, residence, stages and layouts.
Problem RandomProduct(Random& random, Types types, DimSpan a, DimSpan b);
Problem RandomProduct(Random& random, Types types, int64_t work = kSmallWork);
Problem RandomMapping(Random& random, Types types);

struct ConvLayer {
  int64_t channels;
  int64_t outputs;
  Dims image;
  Dims kernel;
  int64_t groups = 1;
  Window window;
  int64_t batch = 1;
};

// With the channels first or last.
Problem RandomConvolution(Random& random, Types types, const ConvLayer& layer);

// In 1 to 3 dimensions, with any window.
ConvLayer RandomLayer(Random& random, int64_t work = kSmallWork);
// In 2 dimensions, mostly depthwise, with groups of at most 8 channels.
ConvLayer RandomSmallGroupLayer(Random& random, int64_t work = kSmallWork);

}  // namespace tilewire::test
