// The ops that only move elements: materialize, pack, unpack and concat.
#include <cstdint>
#include <cstring>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tilewire/engine/ops/concat.h"
#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/ops/tile_pack.h"
#include "tilewire/tests/engine/ops/tensor_op_checks.h"

namespace tilewire::test {
namespace {

using ::testing::HasSubstr;

DType AnyElementType(Random& random) {
  return static_cast<DType>(random.Int(0, static_cast<int>(DType::kBool)));
}

void CopyElement(const Array& from, int64_t source, Array& to, int64_t target) {
  const int64_t size = SizeOf(from.dtype);
  std::memcpy(&to.bytes[target * size], &from.bytes[source * size], size);
}

Array Packed(const Array& x, const Tiling& tiling, double pad_value) {
  const int64_t rows = x.shape[x.shape.size() - 2];
  const int64_t columns = x.shape.back();
  const auto ordered = [](bool swap, int64_t a, int64_t b) {
    return swap ? Dims{b, a} : Dims{a, b};
  };
  Dims counts = tiling.outer_shape;
  if (counts.empty()) counts = {CeilDiv(rows, tiling.rows), CeilDiv(columns, tiling.columns)};
  const Dims outer = ordered(tiling.transpose_outer, counts[0], counts[1]);
  const Dims inner = ordered(tiling.transpose_inner, tiling.rows, tiling.columns);
  const Dims tiles = {outer[0], outer[1], inner[0], inner[1]};
  Dims shape(x.shape.begin(), x.shape.end() - 2);
  shape.insert(shape.end(), tiles.begin(), tiles.end());

  Array packed(x.dtype, shape, {pad_value});
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t row = i / columns % rows;
    const int64_t column = i % columns;
    const Dims tile = ordered(tiling.transpose_outer, row / tiling.rows, column / tiling.columns);
    const Dims within = ordered(tiling.transpose_inner, row % tiling.rows, column % tiling.columns);
    CopyElement(x, i, packed,
                i / columns / rows * ElementCount(tiles) +
                    PositionOf({tile[0], tile[1], within[0], within[1]}, tiles));
  }
  return packed;
}

TEST(Materialize, CopiesAnyViewToAnyLayout) {
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const Dims shape = SmallShape(random, random.Int(0, 4));
    const Stored x = RandomTensor(random, AnyElementType(random), shape);
    ASSERT_TRUE(AllGive(random, PlanMaterialize, {x}, {Load(x)})) << seed;
  }
}

TEST(Materialize, SharesALargeTransposeAmongThreads) {
  Random random(1);
  const Stored x =
      Apply(Store(RandomArray(random, DType::kInt16, {331, 401})), PermuteStep{{1, 0}});
  const OperatorOr plan = PlanMaterialize({x.spec}, {}, TestCpus().back());
  EXPECT_TRUE(SameBits(Must(RunPlan(plan, {x})), Load(x)));
  EXPECT_GT((*plan)->info().threads, 1);
}

TEST(Materialize, CopiesBlocksWhole) {
  Random random(1);
  const Array blocks = RandomArray(random, DType::kQ4_0, {3, 64});
  EXPECT_EQ(Evaluate(PlanMaterialize, {blocks})[0].bytes, blocks.bytes);
  EXPECT_THAT(RefusalOf(PlanMaterialize, {Apply(Store(blocks), PermuteStep{{1, 0}}).spec}),
              HasSubstr("transpose"));
}

TEST(Pack, MatchesTheDefinitionAndUnpackUndoesIt) {
  for (int seed = 0; seed < 80; ++seed) {
    Random random(seed);
    const Dims shape = SmallShape(random, random.OneIn(4) ? 3 : 2);
    const Stored x = RandomTensor(random, AnyElementType(random), shape);
    Tiling tiling = {.rows = random.Pick<int64_t>({1, 2, 3, 4, 8, 16}),
                     .columns = random.Pick<int64_t>({1, 2, 4, 5, 8}),
                     .transpose_inner = random.OneIn(2),
                     .transpose_outer = random.OneIn(2)};
    if (random.OneIn(4)) {
      tiling.outer_shape = {shape[shape.size() - 2] / tiling.rows + 2,
                            shape.back() / tiling.columns + 1};
    }
    const Array packed = Packed(Load(x), tiling, 1);
    ASSERT_TRUE(AllGive(random, With(PlanPack, {tiling, 1.0}), {x}, {packed})) << seed;
    const UnpackOptions back = {shape, tiling.transpose_inner, tiling.transpose_outer};
    ASSERT_TRUE(AllGive(random, With(PlanUnpack, back), {Store(packed)}, {Load(x)})) << seed;
  }
}

TEST(Pack, TakesWideMatricesInSmallTiles) {
  Random random(1);
  for (const DType dtype : {DType::kInt8, DType::kFloat32}) {
    const Array x = RandomArray(random, dtype, {19, 600});
    for (int order = 0; order < 4; ++order) {
      const Tiling tiling = {8, 4, order % 2 == 1, order / 2 == 1};
      const Array packed = Packed(x, tiling, 0);
      EXPECT_EQ(Evaluate(With(PlanPack, {tiling}), {x})[0].bytes, packed.bytes);
      const UnpackOptions back = {x.shape, tiling.transpose_inner, tiling.transpose_outer};
      EXPECT_EQ(Evaluate(With(PlanUnpack, back), {packed})[0].bytes, x.bytes);
    }
  }
}

TEST(Pack, NamesWhatIsWrong) {
  const TensorSpec x = {DType::kInt8, View({9, 4})};
  const TensorSpec tiles = {DType::kInt8, View({2, 1, 4, 4})};
  EXPECT_THAT(RefusalOf(With(PlanPack, {{4, 0}}), {x}), HasSubstr("tile is [4,0]"));
  EXPECT_THAT(RefusalOf(With(PlanPack, {{3, 4}, 128.0}), {x}), HasSubstr("pad_value"));
  EXPECT_THAT(RefusalOf(With(PlanPack, {{4, 4}}), {{DType::kInt8, View({9})}}),
              HasSubstr("two axes"));
  EXPECT_THAT(RefusalOf(With(PlanUnpack, {{9, 4}}), {tiles}), HasSubstr("do not cover [9,4]"));
  EXPECT_THAT(RefusalOf(With(PlanUnpack, {{2, 8, 4}}), {tiles}), HasSubstr("no tiling"));
}

TEST(Concat, JoinsAnyViews) {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    Dims shape = SmallShape(random, random.Int(1, 4));
    const auto axis = static_cast<int>(random.Int(0, std::ssize(shape) - 1));
    const DType dtype = AnyElementType(random);
    std::vector<Stored> parts(random.Int(1, 4));
    int64_t total = 0;
    for (Stored& part : parts) {
      total += shape[axis] = random.Int(0, 5);
      part = RandomTensor(random, dtype, shape);
    }
    shape[axis] = total;
    Array expected(dtype, shape);
    int64_t start = 0;
    for (const Stored& part : parts) {
      const Array values = Load(part);
      Dims index(shape.size());
      for (int64_t i = 0; i < values.size(); ++i, Advance(index, values.shape)) {
        Dims placed = index;
        placed[axis] += start;
        CopyElement(values, i, expected, PositionOf(placed, shape));
      }
      start += values.shape[axis];
    }
    ASSERT_TRUE(AllGive(random, With(PlanConcat, {axis}), parts, {expected})) << seed;
  }
}

TEST(Concat, NamesThePartThatDiffers) {
  const TensorSpec part = {DType::kInt8, View({2, 3})};
  EXPECT_THAT(RefusalOf(With(PlanConcat, {0}), {part, {DType::kInt8, View({2, 4})}}),
              HasSubstr("parts[1]: it is [2,4]"));
  EXPECT_THAT(RefusalOf(With(PlanConcat, {0}), {part, {DType::kBool, part.view}}),
              HasSubstr("bool"));
  EXPECT_THAT(RefusalOf(With(PlanConcat, {2}), {part}), HasSubstr("axis 2"));
  EXPECT_THAT(RefusalOf(With(PlanConcat, {0}), {}), HasSubstr("empty"));
}

}  // namespace

}  // namespace tilewire::test
