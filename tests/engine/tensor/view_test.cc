// The steps of views, their kinds and limits, and the layouts of results.
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tilewire/engine/tensor/index_expression.h"
#include "tilewire/engine/tensor/tensor.h"
#include "tilewire/engine/tensor/view.h"
#include "tilewire/tests/support/tensors.h"

namespace tilewire::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

std::vector<double> Show(const std::vector<double>& values, const std::vector<ViewStep>& steps) {
  Stored tensor = Store(Array(DType::kInt32, {std::ssize(values)}, values));
  for (const ViewStep& step : steps) tensor = Apply(tensor, step);
  return Load(tensor).Values();
}

View Chain(const Dims& shape, const std::vector<ViewStep>& steps) {
  View view(shape);
  for (const ViewStep& step : steps) view = Must(view.Apply(step));
  return view;
}

template <typename T>
std::string Refusal(const absl::StatusOr<T>& result) {
  EXPECT_EQ(result.status().code(), absl::StatusCode::kInvalidArgument);
  return std::string(result.status().message());
}

TEST(View, PadsBeyondItsOwnLength) {
  EXPECT_THAT(Show({1, 2, 3, 4}, {PadStep{{{0, 1}}}}), ElementsAre(1, 2, 3, 4, 0));
  EXPECT_THAT(Show({1, 2}, {PadStep{{{0, 3}}}}), ElementsAre(1, 2, 0, 0, 0));
}

TEST(View, PaddingDoesNotBringBackWhatWasCropped) {
  EXPECT_THAT(Show({1, 2, 3, 4}, {PadStep{{{-1, 0}}}, PadStep{{{1, 0}}}}), ElementsAre(0, 2, 3, 4));
  EXPECT_THAT(Show({1, 2}, {PadStep{{{-2, 2}}, 7.0}}), ElementsAre(7, 7));
}

TEST(View, ExpandsWhatACropLeft) {
  EXPECT_THAT(Show({1, 2, 3}, {PadStep{{{-1, -1}}}, ExpandStep{{3}}}), ElementsAre(2, 2, 2));
}

TEST(View, ReshapesAcrossAxesOfLengthOne) {
  EXPECT_THAT(Show({1, 2, 3}, {ReshapeStep{{1, 3}}, PermuteStep{{1, 0}}, ReshapeStep{{1, 3, 1}}}),
              ElementsAre(1, 2, 3));
}

TEST(View, KeepsEachPaddingsValue) {
  EXPECT_THAT(Show({5}, {PadStep{{{1, 0}}, 1.0}, PadStep{{{1, 0}}, 2.0}}), ElementsAre(2, 1, 5));
}

TEST(View, HandlesScalarsAndEmptyAxes) {
  const Dims none(0);
  EXPECT_THAT(Show({5}, {ReshapeStep{none}, PadStep{}, PermuteStep{none}, ExpandStep{{2}}}),
              ElementsAre(5, 5));
  EXPECT_THAT(Show({5}, {PadStep{{{1, -1}}, 3.0}, ReshapeStep{none}}), ElementsAre(3));
  const View empty =
      Chain({4, 3}, {SliceStep{{{.start = 9}}}, PermuteStep{{1, 0}}, ReshapeStep{{-1, 7}}});
  EXPECT_THAT(empty.shape(), ElementsAre(0, 7));
  EXPECT_EQ(empty.extent(), 0);
}

TEST(View, SlicesAsPythonDoes) {
  const std::vector<double> values = {0, 1, 2, 3, 4};
  EXPECT_THAT(Show(values, {SliceStep{{{-2, 99}}}}), ElementsAre(3, 4));
  EXPECT_THAT(Show(values, {SliceStep{{{99, -99, -2}}}}), ElementsAre(4, 2, 0));
  EXPECT_THAT(Show(values, {SliceStep{{{3, 1}}}}), ElementsAre());
  EXPECT_THAT(Show(values, {SliceStep{{{-kHuge - 1, kHuge, kHuge}}}}), ElementsAre(0));
  EXPECT_THAT(Show(values, {SliceStep{{{.step = -kHuge - 1}}}}), ElementsAre(4));
}

TEST(View, AddsALayerOnlyWhereItMust) {
  const PermuteStep swap = {{1, 0}};
  const PadStep pad_rows = {{{1, 1}, {0, 0}}};
  EXPECT_EQ(Chain({4, 6}, {SliceStep{{{1, 3}}}, ReshapeStep{{-1}}}).kind(), ViewKind::kContiguous);
  EXPECT_EQ(Chain({4, 6}, {swap, ReshapeStep{{2, 3, 2, 2}}}).kind(), ViewKind::kStrided);
  EXPECT_EQ(Chain({4, 6}, {FlipStep{{0, 1}}, ReshapeStep{{3, 8}}}).kind(), ViewKind::kStrided);
  EXPECT_EQ(Chain({1}, {ExpandStep{{4, 6}}, ReshapeStep{{3, 8}}}).kind(), ViewKind::kStrided);
  EXPECT_EQ(Chain({4, 6}, {pad_rows, pad_rows, ReshapeStep{{-1}}}).kind(), ViewKind::kPadded);
  EXPECT_EQ(Chain({4, 6}, {pad_rows, SliceStep{{{1, 5}}}}).kind(), ViewKind::kContiguous);
  EXPECT_EQ(Chain({4, 6}, {swap, ReshapeStep{{-1}}}).kind(), ViewKind::kReshaped);
  EXPECT_EQ(Chain({4, 6}, {swap, ReshapeStep{{-1}}, ReshapeStep{{6, 4}}}).kind(),
            ViewKind::kStrided);
}

TEST(View, RefusesStepsThatDoNotFit) {
  const View view({2, 3});
  EXPECT_THAT(Refusal(view.Pad({{-3, 5}, {0, 0}}, {})),
              HasSubstr("crops more than the 2 elements"));
  EXPECT_THAT(Refusal(view.Pad({{0, 0}, {-2, -2}}, {})), HasSubstr("axis 1"));
  EXPECT_THAT(Refusal(view.Pad({{0, 0}}, {})), HasSubstr("needs 2 pairs"));
  EXPECT_THAT(Refusal(view.Reshape({4, -1})), HasSubstr("6 elements of [2,3] do not fill [4,-1]"));
  EXPECT_THAT(Refusal(view.Reshape({-1, -1})), HasSubstr("more than one -1"));
  EXPECT_THAT(Refusal(view.Permute({0, -2})), HasSubstr("twice"));
  EXPECT_THAT(Refusal(view.Expand({4, 3})), HasSubstr("does not broadcast"));
  EXPECT_THAT(Refusal(view.Expand({-1, 2, 3})), HasSubstr("does not broadcast"));
  EXPECT_THAT(Refusal(view.Slice({{.step = 0}})), HasSubstr("step"));
  EXPECT_THAT(Refusal(view.Flip({2})), HasSubstr("axis 2"));
  EXPECT_THAT(Refusal(view.Restride({4}, {2})), HasSubstr("leaves [2,3]"));
  EXPECT_THAT(Refusal(View::Tiled({9, 4}, {.rows = 4, .columns = 4, .outer_shape = {2, 1}})),
              HasSubstr("do not cover [9,4]"));
}

TEST(View, WindowsOfContiguousElementsAreStrided) {
  const View windows = Must(Must(View::Strided({2, 3}, {}, 5)).Restride({4, 3}, {1, 1}));
  EXPECT_EQ(windows.Fingerprint(), Must(View::Strided({4, 3}, {1, 1}, 5)).Fingerprint());
}

TEST(View, RefusesSizesThatWouldOverflow) {
  const View view({2, 3});
  EXPECT_THAT(Refusal(View::Strided({kHuge, 0, kHuge}, {})), HasSubstr("2^48"));
  EXPECT_THAT(Refusal(View::Strided({3}, {kHuge})), HasSubstr("2^48"));
  EXPECT_THAT(Refusal(View::Strided({3}, {-kHuge - 1})), HasSubstr("2^48"));
  EXPECT_THAT(Refusal(View::Strided({3}, {-1}, 1)), HasSubstr("before the start"));
  EXPECT_THAT(Refusal(view.Pad({{kHuge, kHuge}, {0, 0}}, {})), HasSubstr("2^48"));
  EXPECT_THAT(Refusal(view.Expand({kHuge, 2, 3})), HasSubstr("2^48"));
  EXPECT_THAT(Refusal(View::Tiled({2, 3}, {.rows = kHuge, .columns = 1})), HasSubstr("2^48"));
  const View sparse = Must(View::Strided({2}, {kMaxElements / 2}));
  EXPECT_THAT(Refusal(sparse.Pad({{kMaxElements / 2, 0}}, {})), HasSubstr("span"));
}

TEST(View, HasABoundedNumberOfLayers) {
  View view({1});
  for (int64_t fill = 0; fill < kMaxLayers; ++fill) view = Must(view.Pad({{1, 0}}, fill));
  EXPECT_THAT(Refusal(view.Pad({{1, 0}}, -1.0)), HasSubstr("layers"));
}

TEST(View, FingerprintsTellViewsApart) {
  const auto padded = [](double fill) {
    return Chain({2}, {PadStep{{{1, 0}}, fill}}).Fingerprint();
  };
  EXPECT_EQ(padded(1), padded(1));
  EXPECT_NE(padded(0.0), padded(-0.0));
  EXPECT_NE(View({2, 2}).Fingerprint(), Chain({2, 2}, {PermuteStep{{1, 0}}}).Fingerprint());
}

TEST(IndexExpression, HasOneTemporaryForEachLayer) {
  const View view =
      Chain({2, 3}, {PadStep{{{0, 0}, {1, 0}}, 0.5}, PermuteStep{{1, 0}}, ReshapeStep{{8}}});
  EXPECT_EQ(IndexExpression(view),
            "int valid = 1;\n"
            "double fill = 0.0;\n"
            "int64_t p1 = i0;\n"
            "if (valid) fill = 0.5;\n"
            "valid = valid && (p1 / 2) >= 1;\n"
            "int64_t index = -1 + (p1 / 2) + 3 * (p1 % 2);\n");
}

TEST(LayOut, SizesEachLayout) {
  const auto lay_out = [](const ResultLayout& layout) {
    return Must(LayOut(DType::kInt16, {3, 5}, layout));
  };
  EXPECT_EQ(lay_out({}).bytes, 30);
  EXPECT_THAT(lay_out(OrderedLayout{{-1, 0}}).tensor.view.strides(), ElementsAre(1, 3));
  EXPECT_EQ(lay_out(StridedLayout{{-8, 1}, 16}).bytes, 42);
  EXPECT_EQ(lay_out(Tiling{.rows = 4, .columns = 8}).bytes, 64);
  EXPECT_TRUE(lay_out(Tiling{.rows = 4, .columns = 8}).tile_padding);
  EXPECT_FALSE(lay_out(Tiling{.rows = 1, .columns = 5}).tile_padding);
}

TEST(LayOut, RefusesElementsThatShareAPosition) {
  EXPECT_THAT(Refusal(LayOut(DType::kInt8, {3, 5}, StridedLayout{{4, 1}})), HasSubstr("overlap"));
  EXPECT_THAT(Refusal(LayOut(DType::kInt8, {3, 5}, StridedLayout{{0, 1}})), HasSubstr("overlap"));
}

TEST(CheckSpec, TakesBlocksOnlyInRowsOrTransposed) {
  const auto check = [](const Dims& shape, const std::vector<ViewStep>& steps) {
    return CheckSpec({DType::kQ4_0, Chain(shape, steps)}).ToString();
  };
  EXPECT_EQ(check({1, 64}, {}), "OK");
  EXPECT_EQ(check({3, 64}, {PermuteStep{{1, 0}}}), "OK");
  EXPECT_THAT(check({32, 48}, {PermuteStep{{1, 0}}}), HasSubstr("depth 48"));
  EXPECT_THAT(check({3, 64}, {FlipStep{{0}}}), HasSubstr("row-major"));
  EXPECT_THAT(check({64}, {}), HasSubstr("row-major"));
}

TEST(CheckSpec, RefusesPaddingThatTheTypeCannotHold) {
  EXPECT_THAT(CheckSpec({DType::kUInt8, Chain({2}, {PadStep{{{1, 0}}, 256.0}})}).ToString(),
              HasSubstr("256 does not fit uint8"));
}

}  // namespace

}  // namespace tilewire::test
