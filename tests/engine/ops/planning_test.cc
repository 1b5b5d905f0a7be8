// What plans promise about work too large to run here: scratch, threads and cancellation.
#include <gtest/gtest.h>

#include <atomic>
#include <map>
#include <string>
#include <tuple>

#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

OperatorInfo InfoOf(DType dtype, DimSpan first, DimSpan second, const Options& options, Cpu cpu) {
  const TensorSpec operands[] = {{dtype, View(first)}, {dtype, View(second), true}};
  return Must(Plan(operands, options, cpu))->info();
}

// A convolution of 64 channels on a square image.
OperatorInfo ConvInfo(DType dtype, int64_t side, int64_t kernel, const ConvOptions& options,
                      const Cpu& cpu) {
  const Dims x = options.channels_last ? Dims{1, side, side, 64} : Dims{1, 64, side, side};
  return InfoOf(dtype, x, {64, 64 / options.groups, kernel, kernel}, options, cpu);
}

std::vector<ConvOptions> KindsOfConvolution() {
  std::vector<ConvOptions> kinds;
  for (const bool channels_last : {false, true}) {
    for (const int64_t groups : {1, 16, 64}) {
      for (const Math math : {Math::kStrict, Math::kFast}) {
        kinds.push_back({.window = {.auto_pad = AutoPad::kSameUpper},
                         .groups = groups,
                         .channels_last = channels_last,
                         .math = math});
      }
    }
  }
  return kinds;
}

TEST(Scratch, DoesNotGrowWithTheImage) {
  for (const Cpu& cpu : TestCpus()) {
    for (const ConvOptions& options : KindsOfConvolution()) {
      for (const DType dtype : {kFloat32, kFloat16, kUInt8}) {
        for (const int64_t kernel : {1, 3}) {
          for (const int64_t side : {500, 16'000, 1'000'000}) {
            const OperatorInfo info = ConvInfo(dtype, side, kernel, options, cpu);
            EXPECT_LE(info.scratch_bytes, cpu.threads * (int64_t{8} << 20))
                << info.algorithm << " of " << Name(dtype) << " on " << side;
          }
        }
      }
    }
  }
}

TEST(Scratch, DoesNotGrowWithTheMatrices) {
  for (const Cpu& cpu : TestCpus()) {
    for (const DType dtype : {kFloat32, kFloat16, kUInt8}) {
      for (const int64_t rows : {1, 1 << 20}) {
        const OperatorInfo info = InfoOf(dtype, {rows, 1 << 20}, {1 << 20, 1 << 20}, {}, cpu);
        EXPECT_LE(info.scratch_bytes, cpu.threads * (int64_t{16} << 20)) << Name(dtype);
      }
    }
  }
}

TEST(Threads, LargeProductsHavePiecesForSixtyFour) {
  const std::pair<Dims, Dims> shapes[] = {
      {{1024, 1024}, {1024, 1024}}, {{128, 768}, {768, 3072}}, {{128, 3072}, {3072, 768}},
      {{1, 8192}, {8192, 8192}},    {{8192, 8192}, {8192, 1}}, {{96, 128, 64}, {96, 64, 128}},
  };
  for (const Isa isa : SupportedIsas()) {
    for (const DType dtype : {kFloat32, kUInt8}) {
      for (const auto& [a, b] : shapes) {
        EXPECT_EQ(InfoOf(dtype, a, b, {}, {isa, 64}).threads, 64)
            << Name(isa) << " " << Name(dtype) << ToString(a) << ToString(b);
      }
    }
  }
}

TEST(Threads, LargeConvolutionsHavePiecesForSixtyFour) {
  for (const Isa isa : SupportedIsas()) {
    for (const ConvOptions& options : KindsOfConvolution()) {
      const OperatorInfo info = ConvInfo(kFloat32, 448, 3, options, {isa, 64});
      EXPECT_EQ(info.threads, 64) << Name(isa) << " " << info.algorithm;
    }
  }
}

TEST(Threads, SmallWorkTakesOne) {
  const Cpu cpu{SupportedIsas().back(), 64};
  EXPECT_EQ(InfoOf(kFloat32, {32, 32}, {32, 32}, {}, cpu).threads, 1);
  EXPECT_EQ(InfoOf(kFloat32, {1, 3, 8, 8}, {4, 3, 3, 3}, ConvOptions{}, cpu).threads, 1);
}

// Tests that draw their problems prove nothing about an algorithm that no draw reaches.
TEST(Algorithms, AreAllReachedByTheRandomProblems) {
  std::map<std::string, int> reached;
  for (int seed = 0; seed < 160; ++seed) {
    Random random(seed);
    const ConvLayer layer = seed % 2 == 0 ? RandomLayer(random) : RandomSmallGroupLayer(random);
    for (const Problem& problem : {RandomConvolution(random, Types::kFloat32, layer),
                                   RandomProduct(random, Types::kFloat32)}) {
      ++reached[Must(Plan(SpecsOf(problem.operands), problem.options, {}))->info().algorithm];
    }
  }
  for (const char* algorithm : {"gemm", "gemv", "im2col", "pointwise", "depthwise",
                                "depthwise_planar", "small_groups", "small_groups_planar"}) {
    EXPECT_GT(reached[algorithm], 0) << algorithm;
  }
}

TEST(Operations, AreCountedByTheTextbook) {
  EXPECT_EQ(InfoOf(kFloat32, {2, 3, 5}, {5, 7}, {}, {}).operations, 2 * 2 * 3 * 5 * 7);
  for (const ConvOptions& options : KindsOfConvolution()) {
    EXPECT_EQ(ConvInfo(kFloat32, 28, 3, options, {}).operations,
              int64_t{2} * 28 * 28 * 64 * 9 * 64 / options.groups);
  }
}

// Mostly small, and now and then as large as a shape may be.
int64_t AnyLength(Random& random) {
  if (!random.OneIn(4)) return random.Pick({0, 1, 1, 1, 2, 3, 3, 17, 64});
  return (int64_t{1} << random.Int(8, 47)) + random.Int(-1, 1);
}

// The operands' shapes and the options of a product or convolution, which may well be refused.
std::tuple<Dims, Dims, Options> AnyShapes(Random& random) {
  const auto length = [&random] { return AnyLength(random); };
  const Math math = random.Pick({Math::kStrict, Math::kFast});
  if (random.OneIn(3)) {
    const Dims a = {length(), length(), length()};
    return {a, {random.OneIn(2) ? a[0] : 1, a[2], length()}, MatMulOptions{.math = math}};
  }
  ConvOptions options{.groups = length(), .channels_last = random.OneIn(2), .math = math};
  Dims w = {SaturatingProduct(length(), options.groups), length()};
  Dims x = {length()};
  for (int64_t axes = random.Int(1, 3); axes > 0; --axes) {
    x.push_back(length());
    w.push_back(random.OneIn(2) ? 3 : length());
    options.window.strides.push_back(random.OneIn(2) ? 1 : length());
    options.window.dilations.push_back(random.OneIn(2) ? 1 : length());
    options.window.pads.push_back({length(), length()});
  }
  x.insert(options.channels_last ? x.end() : x.begin() + 1,
           SaturatingProduct(w[1], options.groups));
  return {x, w, options};
}

TEST(Planning, TakesAnySizesInItsStride) {
  int planned = 0;
  for (int seed = 0; seed < Draws(20'000); ++seed) {
    Random random(seed);
    const auto [first, second, options] = AnyShapes(random);
    if (!CheckShape(first).ok() || !CheckShape(second).ok()) continue;
    const DType dtype = random.Pick({kFloat32, kFloat64, kFloat16, kUInt8});
    const TensorSpec operands[] = {{dtype, View(first)}, {dtype, View(second), random.OneIn(2)}};
    const OperatorOr plan = Plan(operands, options, {SupportedIsas().back(), random.Pick({1, 64})});
    if (!plan.ok()) continue;
    ++planned;
    const OperatorInfo& info = (*plan)->info();
    ASSERT_TRUE(info.scratch_bytes >= 0 && info.operations >= 0 && info.threads >= 1) << seed;
  }
  EXPECT_GT(planned, Draws(1000));
}

class CancelledAtCheck final : public Cancellation {
 public:
  explicit CancelledAtCheck(int check) : left_(check) {}

  absl::Status Check() const override {
    return --left_ > 0 ? absl::OkStatus() : absl::DeadlineExceededError("too late");
  }

 private:
  mutable std::atomic<int> left_;
};

// Each has a small result, and would take from minutes to days to finish.
TEST(Cancellation, StopsEndlessWorkAtTheNextBlock) {
  const int64_t endless = int64_t{1} << 38;
  for (const DType dtype : {kFloat32, kUInt8}) {
    const auto zeros = [dtype](const Dims& shape) {
      return Apply(Store(Array(dtype, Dims(shape.size(), 1))), ExpandStep{shape});
    };
    const Problem problems[] = {
        {{zeros({24, endless}), zeros({endless, 24})}},
        {{zeros({1, endless}), zeros({endless, 24})}},
        {{zeros({24, endless}), zeros({endless})}},
        {{zeros({1, 8, 1 << 18}), zeros({4, 8, 1 << 17})}, ConvOptions{}},
        {{zeros({1, 4, 1 << 18}), zeros({4, 1, 1 << 17})}, ConvOptions{.groups = 4}},
    };
    for (const Problem& problem : problems) {
      for (const Cpu& cpu : TestCpus()) {
        const CancelledAtCheck cancellation(6);
        const OperatorOr plan = Plan(SpecsOf(problem.operands), problem.options, cpu);
        EXPECT_EQ(RunPlan(plan, problem.operands, &cancellation).status(),
                  absl::DeadlineExceededError("too late"))
            << Describe(problem);
      }
    }
  }
}

TEST(Views, OfAnyDepthArePlannedOrRefused) {
  View filters({4, 1, 2, 2});
  int planned = 0;
  // A border of a new value takes a new layer.

  for (int64_t fill = 1; filters.layers().size() < kMaxLayers; ++fill) {
    filters = Must(filters.Pad({{0, 0}, {0, 0}, {1, 0}, {0, 0}}, fill));
    const TensorSpec operands[] = {{kFloat32, View({1, 4, 80, 8})}, {kFloat32, filters}};
    const OperatorOr plan = PlanConv(operands, {.groups = 4}, RowMajorLayout{}, Cpu{});
    planned += plan.ok() ? 1 : 0;
    if (!plan.ok()) {
      EXPECT_NE(plan.status().message().find("layers"), std::string::npos) << plan.status();
    }
  }
  EXPECT_GE(planned, 55);
}

TEST(Cancellation, LeavesNoHalfPackedWeightsBehind) {
  Random random(1);
  const Problem problem = Product(
      {RandomArray(random, kFloat32, {20, 600}), RandomArray(random, kFloat32, {600, 200})});
  const Array expected = Must(Compute(problem));
  for (int check = 1; check < 5; ++check) {
    const Stored operands[] = {problem.operands[0], Resident(problem.operands[1])};
    const OperatorOr plan = Plan(SpecsOf(operands), {}, TestCpus().back());
    const CancelledAtCheck cancellation(check);
    EXPECT_FALSE(RunPlan(plan, operands, &cancellation).ok());
    EXPECT_TRUE(SameBits(Must(RunPlan(plan, operands)), expected));
  }
}

}  // namespace
}  // namespace tilewire::test
