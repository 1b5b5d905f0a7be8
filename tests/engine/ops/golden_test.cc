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
      {kFloat32, 0xcc2dc7efb8cc7b48},
      {kFloat64, 0xafae89d1bce5a7a5},
      {kFloat16, 0x5ee410a14aa319fa},
      {kBFloat16, 0xc476316ef1c4af00},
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
  const std::pair<int64_t, uint64_t> goldens[] = {
      {1, 0x07c07ee5cc443368}, {16, 0x5d449e3e10e63fe1}, {64, 0xdc2ac7fa5b805369}};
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
      {Activation::kSigmoid, 0xc61e8f091d05fdd6, 0x12d3e41a4ddb91c3},
      {Activation::kTanh, 0x14b351752eece171, 0x4253be40cd3ab9dd},
      {Activation::kGelu, 0x77fe44cc2367200c, 0x02dd3c8bff9f4e91},
      {Activation::kGeluTanh, 0xfb94f58bce45e96b, 0x38f3be1f8129257a},
      {Activation::kSilu, 0x62397003629d78ed, 0xf65eae7679c9ec66},
      {Activation::kHardSwish, 0x5d878f3070d4270b, 0x277c5241defdc2d0},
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
