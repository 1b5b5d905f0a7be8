// The faster ways that products take when the left rows are mostly zeros or small bytes.
#include <gtest/gtest.h>

#include <limits>

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/tests/engine/oracle/random_problems.h"

namespace tilewire::test {
namespace {

using enum DType;

// One element in `spacing` is not zero, and the zeros have both signs.
Array MostlyZeros(Random& random, DimSpan shape, int64_t spacing = 5) {
  Array x = RandomArray(random, kFloat32, shape);
  for (int64_t i = 0; i < x.size(); ++i) {
    if (!random.OneIn(spacing)) x.Set(i, x.Get(i) * 0);
  }
  return x;
}

// Each value is at most `small` above the type's least, but for a few neighbours at its top.
Array MostlySmall(Random& random, DType dtype, DimSpan shape, double small) {
  const auto least = static_cast<double>(RangeOf(dtype).min);
  Array x = RandomArray(random, dtype, shape, least, least + small);
  for (int64_t i = random.Int(0, 600); i + 1 < x.size(); i += random.Int(500, 1500)) {
    x.Set(i, least + 255);
    x.Set(i + 1, least + 255);
  }
  return x;
}

// The values lie within `spread` of one, but for a few at either end of the type.
Array Clustered(Random& random, DType dtype, DimSpan shape, double spread) {
  const auto least = static_cast<double>(RangeOf(dtype).min);
  const double middle = least + static_cast<double>(random.Int(140, 190));
  Array x = RandomArray(random, dtype, shape, middle - spread, middle + spread);
  for (int64_t i = random.Int(0, 600); i < x.size(); i += random.Int(500, 1500)) {
    x.Set(i, least + random.Pick({0., 255.}));
  }
  return x;
}

// Whether `kernel` takes a shortcut for these rows and 128 columns.
bool TakesAShortcut(const GemmKernel& kernel, const Array& rows, bool tame) {
  const Segment segment = {0, BytesOf(rows.dtype, rows.shape[1])};
  std::vector<int64_t> offsets(rows.shape[0]);
  for (int64_t r = 0; r < rows.shape[0]; ++r) offsets[r] = r * segment.end;
  const Buffer notes =
      Must(Buffer::Allocate((rows.shape[0] + 1) * (kNotesRowBytes + 2 * segment.end)));
  LeftRows left = {rows.bytes.data(), offsets.data(), rows.shape[0], &segment, 1, {}, notes.data()};
  return kernel.prepare(left, 128, tame) != nullptr;
}

TEST(Shortcuts, AreTakenOnlyForRowsThatSuitThem) {
  Random random(0);
  for (const Isa isa : SupportedIsas()) {
    const GemmKernels& gemm = KernelsFor(isa).gemm;
    ASSERT_TRUE(isa != Isa::kAvx2 || (gemm.float32.prepare && gemm.int8.prepare));
    if (gemm.float32.prepare != nullptr) {
      EXPECT_TRUE(TakesAShortcut(gemm.float32, MostlyZeros(random, {40, 200}), true));
      EXPECT_FALSE(TakesAShortcut(gemm.float32, MostlyZeros(random, {40, 200}), false));
      EXPECT_FALSE(TakesAShortcut(gemm.float32, MostlyZeros(random, {40, 200}, 1), true));
    }
    if (gemm.int8.prepare != nullptr) {
      EXPECT_TRUE(TakesAShortcut(gemm.int8, MostlySmall(random, kUInt8, {40, 200}, 64), false));
      EXPECT_TRUE(TakesAShortcut(gemm.int8, MostlySmall(random, kUInt8, {40, 200}, 128), false));
      EXPECT_TRUE(TakesAShortcut(gemm.int8, Clustered(random, kUInt8, {40, 200}, 20), false));
      EXPECT_TRUE(TakesAShortcut(gemm.int8, Clustered(random, kUInt8, {40, 200}, 50), false));
      EXPECT_FALSE(TakesAShortcut(gemm.int8, Clustered(random, kUInt8, {40, 32}, 20), false));
      EXPECT_FALSE(TakesAShortcut(gemm.int8, RandomArray(random, kUInt8, {40, 200}), false));
    }
  }
}

TEST(SkippingZeros, ChangesNoBitOfAProduct) {
  for (int seed = 0; seed < Draws(24); ++seed) {
    Random random(seed);
    const int64_t rows = random.Int(12, 41);
    const int64_t depth = random.Pick({40, 64, 117, 192, 512, 515, 1100});
    const int64_t columns = random.Pick({33, 48, 50, 64, 73, 88, 100, 136, 150});
    std::vector operands = {MostlyZeros(random, {rows, depth})};
    operands.push_back(RandomArray(random, kFloat32, {depth, columns}));
    operands.push_back(RandomArray(random, kFloat32, {rows, columns}));
    MatMulOptions options = {.stages = {AddStage{2}, ActivateStage{}}};
    if (seed % 3 == 0) options.stages.emplace_back(CastStage{kFloat16});
    EXPECT_TRUE(MatchesOracle(WithResidentWeights(Product(operands, options)))) << seed;
  }
}

TEST(SkippingZeros, ChangesNoBitOfAConvolution) {
  for (const int64_t inputs : {16, 43, 64, 72}) {
    Random random(inputs);
    const Array x = MostlyZeros(random, {1, inputs, 9, 11});
    const Array w = RandomArray(random, kFloat32, {70, inputs, 3, 3});
    const Window window = {.strides = {1 + inputs % 2}, .pads = {{1, 1}}};
    EXPECT_TRUE(MatchesOracle(WithResidentWeights(Convolution({x, w}, {window})))) << inputs;
  }
}

TEST(SkippingZeros, KeepsWhatIsNotFinite) {
  Random random(0);
  for (const double value :
       {std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN()}) {
    for (const int spoiled : {0, 1}) {
      std::vector operands = {MostlyZeros(random, {20, 600})};
      operands.push_back(RandomArray(random, kFloat32, {600, 70}));
      operands[spoiled].Set(operands[spoiled].size() - 1, value);
      EXPECT_TRUE(MatchesOracle(WithResidentWeights(Product(operands))));
    }
  }
}

// The first product underflows to -0. The zeros after it make that +0, unless all are -0 too.
TEST(SkippingZeros, KeepsTheSignOfASumThatUnderflows) {
  Array a(kFloat32, {13, 100});
  for (int64_t row = 0; row < 13; row += 2) a.Set(row * 100, 1e-30);
  Array b(kFloat32, {100, 70}, {-1e-30});
  for (int64_t column = 0; column < 70; column += 3) b.Set(99 * 70 + column, 1);
  const Problem problem = WithResidentWeights(Product({a, b}));
  const Array result = Must(Compute(problem));
  EXPECT_EQ(result.Raw<uint32_t>(0), 0);
  EXPECT_EQ(result.Raw<uint32_t>(1), 0x80000000);
  EXPECT_TRUE(MatchesOracle(problem));
}

TEST(SmallBytes, GiveExactProductsWhateverTheOutliers) {
  for (int seed = 0; seed < Draws(24); ++seed) {
    Random random(seed);
    const DType dtype = seed % 2 == 0 ? kUInt8 : kInt8;
    const int64_t rows = random.Pick({1, 3, 9, 22, 39});
    const int64_t depth = random.Pick({72, 100, 250, 1024, 2200});
    const int64_t columns = random.Pick({7, 16, 41, 80});
    const Array a = MostlySmall(random, dtype, {rows, depth}, random.Pick({64, 128}));
    const Array b = RandomArray(random, kInt8, {depth, columns});
    MatMulOptions options = {.a_zero_points = {3}};
    if (seed % 4 > 1) options.stages = {RequantizeStage{{1e-3}}, CastStage{dtype}};
    EXPECT_TRUE(MatchesOracle(Product({a, b}, options))) << seed;
    EXPECT_TRUE(MatchesOracle(WithResidentWeights(Product({a, b}, options)))) << seed;
  }
}

TEST(SmallBytes, GiveExactConvolutions) {
  for (const int64_t inputs : {12, 24, 136}) {
    Random random(inputs);
    const Array x = MostlySmall(random, kUInt8, {1, 9, 11, inputs}, 60);
    const Array w = RandomArray(random, kInt8, {20, inputs, 3, 3});
    const ConvOptions options = {.window = {.pads = {{1, 1}}}, .channels_last = true};
    EXPECT_TRUE(MatchesOracle(Convolution({x, w}, options))) << inputs;
  }
}

TEST(ClusteredBytes, GiveExactProductsWhateverTheOutliers) {
  for (int seed = 0; seed < Draws(16); ++seed) {
    Random random(seed);
    const DType dtype = seed % 2 == 0 ? kUInt8 : kInt8;
    const int64_t depth = random.Pick({96, 100, 250, 1024, 1130});
    const Array a =
        Clustered(random, dtype, {random.Pick({8, 13, 22}), depth}, random.Pick({20, 50}));
    const Array b = RandomArray(random, kInt8, {depth, random.Pick({128, 135})});
    MatMulOptions options = {.a_zero_points = {3}, .b_zero_points = {seed % 3}};
    if (seed % 4 > 1) options.stages = {RequantizeStage{{1e-4}}, CastStage{dtype}};
    const Problem problem = Product({a, b}, options);
    EXPECT_TRUE(MatchesOracle(seed % 8 > 3 ? WithResidentWeights(problem) : problem)) << seed;
  }
}

TEST(ClusteredBytes, GiveExactConvolutions) {
  for (const int64_t inputs : {12, 24}) {
    Random random(inputs);
    const Array x = Clustered(random, kUInt8, {1, 7, 9, inputs}, 20);
    const Array w = RandomArray(random, kInt8, {128, inputs, 3, 3});
    EXPECT_TRUE(MatchesOracle(Convolution({x, w}, {.channels_last = true}))) << inputs;
  }
}

// Times -128, bytes that add up to 256 just fit in 16 bits, and those that add up to 257 do not.
TEST(SmallBytes, AreExactOnBothSidesOfTheLimit) {
  for (const double small : {64, 128}) {
    for (int64_t place = 0; place < 8; ++place) {
      Array a(kUInt8, {6, 400}, {small});
      a.Set(5 * 400 + 392 + place, small + 1);
      EXPECT_TRUE(MatchesOracle(Product({a, Array(kInt8, {400, 16}, {-128})})));
    }
  }
}

}  // namespace
}  // namespace tilewire::test
