// Scalars, 16-bit floats, block formats, shapes and windows.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tilewire/engine/tensor/blocks.h"
#include "tilewire/engine/tensor/float16.h"
#include "tilewire/engine/tensor/scalar.h"
#include "tilewire/engine/tensor/window.h"
#include "tilewire/tests/support/tensors.h"

namespace tilewire::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Checks every finite value of a format, and the ties and near-ties between neighbours.
void ExpectNearestEven(uint16_t (*narrow)(double), float (*widen)(uint16_t), uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const double low = widen(bits);
    const double high = bits + 1 < infinity ? widen(bits + 1) : 2 * low - widen(bits - 1);
    const double tie = (low + high) / 2;
    ASSERT_EQ(narrow(low), bits);
    ASSERT_EQ(narrow(-low), bits | 0x8000);
    ASSERT_EQ(narrow(tie), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(tie, low)), bits);
    ASSERT_EQ(narrow(std::nextafter(tie, high)), bits + 1);
  }
  EXPECT_EQ(narrow(1e300), infinity);
  EXPECT_EQ(narrow(1e-320), 0);
  EXPECT_TRUE(std::isinf(widen(infinity)));
  EXPECT_TRUE(std::isnan(widen(narrow(std::nan("")))));
}

TEST(Float16, RoundsOnceToNearestEven) {
  EXPECT_EQ(Float16ToFloat(0x0001), 0x1p-24F);
  EXPECT_EQ(Float16ToFloat(0x3c00), 1);
  EXPECT_EQ(Float16ToFloat(0xfbff), -65504);
  ExpectNearestEven(ToFloat16, Float16ToFloat, 0x7c00);
  ExpectNearestEven(ToBFloat16, BFloat16ToFloat, 0x7f80);
}

TEST(Scalar, IntegersMustFitExactly) {
  constexpr uint64_t kAllOnes = std::numeric_limits<uint64_t>::max();
  EXPECT_EQ(Must(EncodeScalar(-1.0, DType::kInt16)), 0xffff);
  EXPECT_EQ(Must(EncodeScalar(kAllOnes, DType::kUInt64)), kAllOnes);
  EXPECT_EQ(DecodeScalar(&kAllOnes, DType::kInt32), Scalar(int64_t{-1}));
  EXPECT_FALSE(EncodeScalar(kAllOnes, DType::kInt64).ok());
  EXPECT_FALSE(EncodeScalar(int64_t{-1}, DType::kUInt64).ok());
  EXPECT_FALSE(EncodeScalar(0.5, DType::kInt8).ok());
  EXPECT_FALSE(EncodeScalar(0x1p63, DType::kInt64).ok());
  EXPECT_FALSE(EncodeScalar(std::nan(""), DType::kInt32).ok());
  EXPECT_FALSE(EncodeScalar(2.0, DType::kBool).ok());
}

// The hashes are FNV-1a of the bytes that the gguf package makes of the same values.
TEST(Blocks, HaveTheBitsOfGguf) {
  std::vector<float> values(256);
  for (int i = 0; i < 256; ++i) {
    const int block = i / 32;
    if (block != 1) values[i] = static_cast<float>((i * 37 % 101 - 50) * (1 + block)) / 8;
  }
  for (const auto& [format, expected] :
       {std::pair<DType, uint64_t>(DType::kQ8_0, 0x134d951b876ba87a),
        std::pair<DType, uint64_t>(DType::kQ4_0, 0xdc49cb48dc65d35e)}) {
    Array blocks(format, {1, 256});
    QuantizeBlocks(format, values.data(), 256, blocks.bytes.data());
    uint64_t hash = 0xcbf29ce484222325;
    for (const std::byte byte : blocks.bytes)
      hash = (hash ^ std::to_integer<uint64_t>(byte)) * 0x100000001b3;
    EXPECT_EQ(hash, expected) << Name(format);

    std::vector<float> restored(256);
    DequantizeBlocks(format, blocks.bytes.data(), 256, restored.data());
    EXPECT_EQ(std::vector<double>(restored.begin(), restored.end()), blocks.Values());
  }
}

TEST(Shape, BroadcastsAsNumPyDoes) {
  EXPECT_THAT(Must(BroadcastShapes({3, 1, 0}, {4, 1})), ElementsAre(3, 4, 0));
  EXPECT_THAT(BroadcastShapes({3, 4}, {5}).status().ToString(), HasSubstr("4 ≠ 5"));
  EXPECT_FALSE(BroadcastShapes({kMaxElements, 1}, {2}).ok());
}

TEST(Window, SplitsSamePadding) {
  const auto resolve = [](AutoPad auto_pad) {
    return Must(ResolveWindow({.strides = {2}, .auto_pad = auto_pad}, {7}, {4}))[0];
  };
  EXPECT_EQ(resolve(AutoPad::kSameUpper).output, 4);
  EXPECT_EQ(resolve(AutoPad::kSameUpper).pad, (Padding{1, 2}));
  EXPECT_EQ(resolve(AutoPad::kSameLower).pad, (Padding{2, 1}));
}

TEST(Window, NamesWhatIsWrong) {
  const auto refusal = [](const Window& window, const Dims& kernel) {
    return ResolveWindow(window, {8, 8}, kernel).status().ToString();
  };
  EXPECT_THAT(refusal({.strides = {1, 1, 1}}, {3, 3}), HasSubstr("strides has 3 entries"));
  EXPECT_THAT(refusal({.dilations = {0}}, {3, 3}), HasSubstr("dilations is [0]"));
  EXPECT_THAT(refusal({.pads = {{-1, 0}}}, {3, 3}), HasSubstr("pads has (-1,0)"));
  EXPECT_THAT(refusal({.pads = {{1, 0}}, .auto_pad = AutoPad::kSameUpper}, {3, 3}),
              HasSubstr("exclude"));
  EXPECT_THAT(refusal({.dilations = {4}}, {3, 3}), HasSubstr("spans 9"));
  EXPECT_THAT(refusal({}, {0, 3}), HasSubstr("kernel is [0,3]"));
}

}  // namespace

}  // namespace tilewire::test
