// A small transformer encoder, whose strict bits are the same everywhere and in any company.
#include <gtest/gtest.h>

#include <limits>

#include "tilewire/engine/kernels/pairwise_functions.h"
#include "tilewire/engine/kernels/reduce_functions.h"
#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

using enum DType;

constexpr int64_t kWords = 50;
constexpr int64_t kHeads = 3;
constexpr int64_t kWidth = kHeads * 20;
// A sentence of this length spans two blocks of keys.
constexpr int64_t kLength = 70;

// How the model hides its padding from attention.
struct Masking {
  bool is_bool;
  double value;
};
constexpr Masking kMaskings[] = {{true, 0},
                                 {false, -std::numeric_limits<double>::infinity()},
                                 {false, std::numeric_limits<float>::lowest()},
                                 {false, -10000}};

// Two layers and a masked mean. Word 0 is padding.
class Encoder {
 public:
  Encoder(const Array& words, Masking masking) : batch_(words.shape[0]), length_(words.shape[1]) {
    const Use ids = g.Input(Store(words));
    const Use is_real =
        g.Add(PairwiseOptions{PairwiseFunction::kNotEqual}, {ids, Number(kInt64, 0)});
    Use mask = Then(is_real, ReshapeStep{{batch_, 1, 1, length_}});
    if (!masking.is_bool) {
      mask = g.Add(WhereOptions{}, {mask, Number(kFloat32, 0), Number(kFloat32, masking.value)});
    }
    Use x = g.Add(GatherOptions{}, {g.Weights({kWords, kWidth}), ids});
    for (int layer = 0; layer < 2; ++layer) x = Layer(x, mask, masking.is_bool);

    const Use weight =
        Then(g.Add(AsTypeOptions{kFloat32}, {is_real}), ReshapeStep{{batch_, length_, 1}});
    const ReduceOptions sum = {ReduceFunction::kSum, {1}};
    const Use total = g.Add(sum, {g.Add(BinaryOptions{BinaryOperator::kMultiply}, {x, weight})});
    const Use mean = g.Add(BinaryOptions{BinaryOperator::kDivide}, {total, g.Add(sum, {weight})});
    g.Return(g.Add(LpNormOptions{}, {mean}));
  }

  TestGraph g;

 private:
  Use Number(DType dtype, double value) {
    Array array(dtype, {});
    array.Set(0, value);
    return g.Input(Store(array));
  }

  Use Dense(const Use& x) { return g.Add(MatMulOptions{}, {x, g.Weights({kWidth, kWidth})}); }

  Use Heads(const Use& x) {
    return Then(Then(Dense(x), ReshapeStep{{batch_, length_, kHeads, -1}}),
                PermuteStep{{0, 2, 1, 3}});
  }

  Use AddAndNormalize(const Use& x, const Use& change) {
    const Use sum = g.Add(BinaryOptions{}, {change, x});
    return g.Add(LayerNormOptions{true, true}, {sum, g.Weights({kWidth}), g.Weights({kWidth})});
  }

  Use Layer(const Use& x, const Use& mask, bool is_bool) {
    const Use heads = g.Add(AttentionOptions{.has_mask = is_bool, .has_bias = !is_bool},
                            {Heads(x), Heads(x), Heads(x), mask});
    const Use joined =
        Then(Then(heads, PermuteStep{{0, 2, 1, 3}}), ReshapeStep{{batch_, length_, kWidth}});
    const Use y = AddAndNormalize(x, Dense(joined));
    return AddAndNormalize(y, Dense(g.Add(Activate(Activation::kGelu), {Dense(y)})));
  }

  int64_t batch_;
  int64_t length_;
};

// The sentence as the last row, after others that have no padding.
Array Sentences(int64_t batch, int64_t length) {
  Random random(batch);
  Array words = RandomArray(random, kInt64, {batch, length}, 1, kWords - 1);
  for (int64_t i = 0; i < length; ++i) {
    words.Set((batch - 1) * length + i, i < kLength ? static_cast<double>(1 + i * i % 47) : 0);
  }
  return words;
}

TEST(GoldenBits, OfAnEncoderAloneAndPaddedInABatch) {
  constexpr uint64_t kGolden = 0xec7d59f564b7332c;
  for (const auto& [batch, length] :
       {std::pair(1, kLength), std::pair(1, kLength + 1), std::pair(3, int64_t{131})}) {
    for (const Masking masking : kMaskings) {
      const Encoder encoder(Sentences(batch, length), masking);
      for (const Cpu& cpu : TestCpus()) {
        const Array all = Must(encoder.g.Run(Must(encoder.g.MakePlan(cpu))))[0];
        const uint64_t hash = Hash(Load(Apply(Store(all), SliceStep{{{.start = -1}}})));
        ASSERT_EQ(hash, kGolden) << "got 0x" << std::hex << hash << std::dec << " for " << batch
                                 << " x " << length << " with " << masking.value << " on "
                                 << Describe(cpu);
      }
    }
  }
}

}  // namespace
}  // namespace tilewire::test
