// Transposed convolution against scattering each product to its place, on small whole numbers.
#include <gmock/gmock.h>

#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Array WholeNumbers(Random& random, DimSpan shape) {
  Array array(DType::kFloat32, shape);
  for (int64_t i = 0; i < array.size(); ++i) array.Set(i, static_cast<double>(random.Int(-4, 4)));
  return array;
}

// Channels first, with every list of `options` given for each axis.
Array Scatter(const Array& x, const Array& w, const ConvTransposeOptions& options, Array y) {
  const int64_t inputs = x.shape[1] / options.groups;
  const int64_t weights = w.size() / w.shape[0];
  Dims at(x.shape.size());
  for (int64_t i = 0; i < x.size(); ++i, Advance(at, x.shape)) {
    Dims tap(w.shape.size());
    for (int64_t j = 0; j < weights; ++j, Advance(tap, w.shape)) {
      int64_t place = at[0] * y.shape[1] + at[1] / inputs * w.shape[1] + tap[1];
      bool inside = true;
      for (size_t axis = 2; axis < at.size(); ++axis) {
        const Window& window = options.window;
        const int64_t index = at[axis] * window.strides[axis - 2] +
                              tap[axis] * window.dilations[axis - 2] - window.pads[axis - 2].before;
        inside = inside && index >= 0 && index < y.shape[axis];
        place = place * y.shape[axis] + index;
      }
      if (inside) y.Set(place, y.Get(place) + x.Get(i) * w.Get(at[1] * weights + j));
    }
  }
  return y;
}

void CheckRandomCase(Random& random, const Cpu& cpu) {
  ConvTransposeOptions options{.groups = random.Int(1, 3), .stages = {AddStage{2}}};
  Dims x_shape = {random.Int(1, 2), options.groups * random.Int(1, 3)};
  Dims w_shape = {x_shape[1], random.Int(1, 4)};
  Dims y_shape = {x_shape[0], w_shape[1] * options.groups};
  const int64_t rank = random.Int(1, 3);
  const int64_t most = 7 - 2 * rank + rank / 3;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dims drawn = {random.Int(1, most), random.Int(1, most), random.Int(1, most),
                        random.Int(1, most), random.Int(0, 1)};
    x_shape.push_back(drawn[0]);
    w_shape.push_back(drawn[1]);
    options.window.strides.push_back(drawn[2]);
    options.window.dilations.push_back(drawn[3]);
    options.output_padding.push_back(drawn[4]);
    const int64_t full = (drawn[0] - 1) * drawn[2] + (drawn[1] - 1) * drawn[3] + 1 + drawn[4];
    const int64_t before = random.Int(0, full - 1);
    const int64_t after = random.OneIn(2) ? 0 : random.Int(0, full - 1 - before);
    options.window.pads.push_back({before, after});
    y_shape.push_back(full - before - after);
  }

  TestGraph g;
  Use x = g.Input(StoreRandomly(random, WholeNumbers(random, x_shape)));
  const Use w = g.Input(Resident(Store(WholeNumbers(random, w_shape))));
  Use addend = g.Input(Store(WholeNumbers(random, y_shape)));
  Array expected = Scatter(Load(g.inputs[0]), Load(g.inputs[1]), options, Load(g.inputs[2]));
  options.channels_last = random.OneIn(2);
  if (options.channels_last) {
    PermuteStep last{{0}};
    for (int64_t axis = 0; axis < rank; ++axis) last.axes.push_back(axis + 2);
    last.axes.push_back(1);
    x = Then(x, last);
    addend = Then(addend, last);
    expected = Load(Apply(Store(expected), last));
  }
  g.Return(g.Add(options, {x, w, addend}));
  g.layouts = {RandomLayout(random, expected.shape)};
  const Plan plan = Must(g.MakePlan(cpu));
  EXPECT_TRUE(SameBits(Must(g.Run(plan))[0], expected)) << plan.Explain().text;
}

TEST(ConvTranspose, AgreesWithScattering) {
  const std::vector<Cpu> cpus = TestCpus();
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    CheckRandomCase(random, cpus[seed % cpus.size()]);
  }
}

OperatorOr PlanFor(DimSpan x, DimSpan w, const ConvTransposeOptions& options) {
  const TensorSpec operands[] = {{.view = View(x)}, {.view = View(w)}};
  return PlanConvTranspose(operands, options, RowMajorLayout{}, DetectCpu());
}

TEST(ConvTranspose, SamePaddingPutsTheOddElementWhereAsked) {
  const std::vector<Stored> operands = {Store(Array(DType::kFloat32, {1, 1, 2}, {1, 10})),
                                        Store(Array(DType::kFloat32, {1, 1, 3}, {1, 2, 3}))};
  const auto run = [&](int64_t stride, AutoPad pad) {
    const ConvTransposeOptions options{{.strides = {stride}, .auto_pad = pad}};
    return Must(RunPlan(PlanFor({1, 1, 2}, {1, 1, 3}, options), operands)).Values();
  };
  EXPECT_THAT(run(2, AutoPad::kSameUpper), ElementsAre(1, 2, 13, 20));
  EXPECT_THAT(run(2, AutoPad::kSameLower), ElementsAre(2, 13, 20, 30));
  EXPECT_THAT(run(4, AutoPad::kSameLower), ElementsAre(1, 2, 3, 0, 10, 20, 30, 0));
}

TEST(ConvTranspose, MultipliesNoInsertedZeros) {
  const auto op = Must(PlanFor({1, 8, 5, 5}, {8, 4, 2, 2}, {{.strides = {2}}}));
  EXPECT_EQ(op->info().operations, 2 * (8 * 5 * 5) * (4 * 2 * 2));
}

TEST(ConvTranspose, NamesWhatIsWrong) {
  const auto error = [](DimSpan x, const ConvTransposeOptions& options) {
    return std::string(PlanFor(x, {4, 2, 3, 3}, options).status().message());
  };
  const Dims x = {1, 4, 5, 5};
  EXPECT_THAT(error({1, 3, 5, 5}, {}), HasSubstr("3 ≠ 4"));
  EXPECT_THAT(error({4, 5}, {}), HasSubstr("3, 4 or 5 axes"));
  EXPECT_THAT(error(x, {.groups = 3}), HasSubstr("groups is 3"));
  EXPECT_THAT(error(x, {{.strides = {0}}}), HasSubstr("strides holds 0"));
  EXPECT_THAT(error(x, {{.strides = {1, 1, 1}}}), HasSubstr("strides has 3 entries"));
  EXPECT_THAT(error(x, {{.strides = {100}}}), HasSubstr("10000 phases"));
  EXPECT_THAT(error(x, {{.dilations = {kMaxElements}}}), HasSubstr("longer than 2^48"));
  EXPECT_THAT(error(x, {{.pads = {{4, 3}}}}), HasSubstr("pads crop 7"));
  EXPECT_THAT(error(x, {.output_padding = {-1}}), HasSubstr("output_padding holds -1"));
}

}  // namespace
}  // namespace tilewire::test
