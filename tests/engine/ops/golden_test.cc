// Hashes of strict results, which hold the bits across architectures, compilers and releases.
#include <gtest/gtest.h>

#include "tilewire/tests/engine/oracle/problem.h"

namespace tilewire::test {
namespace {

using enum DType;

void ExpectHash(const Problem& problem, uint64_t golden) {
  for (const Cpu& cpu : TestCpus()) {
    const uint64_t hash = Hash(Must(Compute(problem, cpu)));
    ASSERT_EQ(hash, golden) << "got 0x" << std::hex << hash << " on " << Describe(cpu) << "\n"
                            << Describe(problem);
  }
}

TEST(GoldenBits, OfProducts) {
  const std::pair<DType, uint64_t> goldens[] = {
      {kFloat32, 0x101},
      {kFloat64, 0x102},
      {kFloat16, 0x103},
      {kBFloat16, 0x104},
  };
  for (const auto& [dtype, golden] : goldens) {
    Random random(1);
    ExpectHash(Product({RandomArray(random, dtype, {13, 1100}),
                        RandomArray(random, dtype, {1100, 19}), RandomArray(random, dtype, {19})},
                       {.stages = {ScaleStage{0.3}, BiasStage{2}, AddStage{2, 0.7}}}),
               golden);
  }
}

TEST(GoldenBits, OfConvolutions) {
  const std::pair<int64_t, uint64_t> goldens[] = {{1, 0x105}, {16, 0x106}, {64, 0x107}};
  for (const auto& [groups, golden] : goldens) {
    Random random(2);
    ExpectHash(Convolution({RandomArray(random, kFloat32, {1, 64, 5, 6}),
                            RandomArray(random, kFloat32, {64, 64 / groups, 3, 3})},
                           {{.strides = {2, 1}, .pads = {{1, 1}}}, groups}),
               golden);
  }
}

TEST(GoldenBits, OfActivations) {
  struct Golden {
    Activation function;
    uint64_t float32;
    uint64_t float64;
  };
  const Golden goldens[] = {
      {Activation::kSigmoid, 0x108, 0x109}, {Activation::kTanh, 0x10a, 0x10b},
      {Activation::kGelu, 0x10c, 0x10d},    {Activation::kGeluTanh, 0x10e, 0x10f},
      {Activation::kSilu, 0x110, 0x111},    {Activation::kHardSwish, 0x112, 0x113},
  };
  for (const Golden& golden : goldens) {
    Random random(3);
    const std::vector<Stage> stages = {ActivateStage{golden.function}};
    ExpectHash(Mapping({RandomArray(random, kFloat32, {999}, -12, 12)}, stages), golden.float32);
    ExpectHash(Mapping({RandomArray(random, kFloat64, {999}, -12, 12)}, stages), golden.float64);
  }
}

}  // namespace
}  // namespace tilewire::test
