// Random graphs give the same bits planned as they do node by node.
#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

// All of its values have one shape, so any of them can be any node's operand.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) : random_(seed), channels_(random_.Int(1, 9)) {
    g_.random = Random(seed);
    shape_ = {random_.Int(1, 3), channels_, side_, side_};
    values_.push_back(g_.Input(StoreRandomly(random_, RandomArray(random_, kFloat, shape_))));
    for (int64_t left = random_.Int(1, 12); left > 0; --left) values_.push_back(Layer());
    g_.Return(values_.back());
    while (random_.OneIn(3)) g_.Return(Pick());
    if (random_.OneIn(2)) return;
    for (size_t i = 0; i < g_.graph.outputs.size(); ++i) {
      g_.layouts.push_back(RandomLayout(random_, shape_));
    }
  }

  const TestGraph& graph() const { return g_; }

 private:
  static constexpr DType kFloat = DType::kFloat32;

  // Mostly the newest value as it is, so that there is much to fuse.
  Use Pick() {
    Use use = random_.OneIn(4) ? random_.Pick(values_) : values_.back();
    if (!random_.OneIn(6)) return use;
    if (random_.OneIn(3)) return Then(use, PermuteStep{{0, 1, 3, 2}});
    if (random_.OneIn(2)) return Then(use, FlipStep{{random_.Int(0, 3)}});
    return Then(Then(use, ReshapeStep{{-1, side_}}), ReshapeStep{{-1, channels_, side_, side_}});
  }

  Use Other() {
    if (random_.OneIn(2)) return random_.Pick(values_);
    Dims shape = shape_;
    for (int64_t& length : shape) length = random_.OneIn(2) ? 1 : length;
    return random_.OneIn(2) ? g_.Weights(shape) : g_.Input(shape);
  }

  // Two parts along one axis, each of which may come straight from an op.
  Use Joined() {
    const int axis = static_cast<int>(random_.Int(1, 3));
    const int64_t cut = random_.Int(0, shape_[axis]);
    std::vector<Use> parts;
    for (const Range range : {Range{.stop = cut}, Range{.start = cut}}) {
      std::vector<Range> ranges(axis + 1);
      ranges[axis] = range;
      const Use part = Then(Pick(), SliceStep{ranges});
      const Op op = random_.OneIn(2) ? Op(Activate(Activation::kTanh)) : Op(UnaryOptions{});
      parts.push_back(random_.OneIn(2) ? part : g_.Add(op, {part}));
    }
    return g_.Add(ConcatOptions{axis}, parts);
  }

  Use Layer() {
    const Use x = Pick();
    const Window same{.auto_pad = AutoPad::kSameLower};
    switch (random_.Int(0, 13)) {
      case 0:
        return g_.Add(SameConv(), {x, g_.Weights({channels_, channels_, 3, 2})});
      case 1:
        return g_.Add(ConvTransposeOptions{same}, {x, g_.Weights({channels_, channels_, 2, 1})});
      case 2:
        return g_.Add(MatMulOptions{}, {x, g_.Weights({side_, side_})});
      case 3:
        return g_.Add(Activate(static_cast<Activation>(random_.Int(0, 8))), {x});
      case 4:
        return g_.Add(MapOptions{{ScaleStage{0.7}, BiasStage{1}}}, {x, g_.Weights({side_})});
      case 5:
        return g_.Add(PoolOptions{static_cast<Reduction>(random_.Int(0, 1)), {2}, same}, {x});
      case 6: {
        const Quantization quantization{{0.02}, {5}};
        const Use integers = g_.Add(QuantizeOptions{DType::kInt8, quantization}, {x});
        return g_.Add(DequantizeOptions{quantization}, {integers});
      }
      case 7: {
        const Use both = g_.Add(ConcatOptions{1}, {x, Pick()});
        return Then(both, SliceStep{{Range{}, Range{.step = 2}}});
      }
      case 8:
        return g_.Add(SoftmaxOptions{static_cast<int>(random_.Int(0, 3))}, {x});
      case 9:
        return Joined();
      case 10: {
        const Use condition = g_.Input({channels_, 1, side_}, DType::kBool);
        const Use other = Other();
        return random_.OneIn(2) ? g_.Add(WhereOptions{}, {condition, x, other})
                                : g_.Add(WhereOptions{}, {condition, other, x});
      }
      default: {
        const BinaryOptions op{static_cast<BinaryOperator>(random_.Int(0, 2))};
        const Use other = Other();
        return random_.OneIn(2) ? g_.Add(op, {x, other}) : g_.Add(op, {other, x});
      }
    }
  }

  Random random_;
  int64_t channels_;
  int64_t side_ = 4;
  Dims shape_;
  TestGraph g_;
  std::vector<Use> values_;
};

TEST(RandomGraphs, GiveTheSameBitsPlannedAndInAnyGroupingOfRows) {
  const std::vector<Cpu> cpus = TestCpus();
  int with_rows = 0;
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph random(seed);
    const TestGraph& g = random.graph();
    g.ExpectSameBits(cpus[seed % cpus.size()]);
    if (const std::optional<Rows> rows = Must(g.MakePlan()).FindRows()) {
      ExpectRowsAreIndependent(g, *rows);
      ++with_rows;
    }
  }
  EXPECT_GT(with_rows, 20);
}

TEST(RandomGraphs, GiveTheSameBitsWhereASliceSparesWork) {
  int spared = 0;
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    TestGraph g = RandomGraph(seed).graph();
    g.layouts.clear();
    g.graph.outputs.resize(1);
    const int64_t whole = Must(g.MakePlan()).info().operations;
    SliceStep slice{std::vector<Range>(seed % 4)};
    slice.ranges.push_back({.start = -1, .step = -3});
    g.graph.outputs[0].use.steps.emplace_back(slice);
    g.ExpectSameBits();
    spared += Must(g.MakePlan()).info().operations < whole ? 1 : 0;
  }
  EXPECT_GT(spared, 20);
}

}  // namespace
}  // namespace tilewire::test
