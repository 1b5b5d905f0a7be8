// Draws the shapes, operands and pipelines of random problems.
#include "tilewire/tests/engine/oracle/random_problems.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tilewire/tests/engine/oracle/oracle.h"

namespace tilewire::test {
namespace {

constexpr DType kFloats[] = {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16};
constexpr DType kBytes[] = {DType::kUInt8, DType::kInt8};
constexpr DType kNarrowIntegers[] = {DType::kUInt8, DType::kInt8, DType::kInt16};

// An axis of the result that a stage's lists may run along.
struct ListAxis {
  std::optional<int> axis;
  int64_t length;
};

std::vector<ListAxis> RowsAndColumns(DimSpan shape) {
  const int rank = static_cast<int>(shape.size());
  if (rank == 0) return {{std::nullopt, 1}};
  if (rank == 1) return {{std::nullopt, shape[0]}};
  return {{std::nullopt, shape.back()}, {-1, shape.back()}, {rank - 2, shape[rank - 2]}};
}

// Puts one problem together.
class Drawing {
 public:
  explicit Drawing(Random& random) : random_(random), plain_(random.OneIn(2)) {}

  int AddOperand(const Array& array) {
    operands_.push_back(plain_ ? Store(array) : StoreRandomly(random_, array));
    return static_cast<int>(operands_.size()) - 1;
  }

  // The two operands that are multiplied.
  void AddFactors(Types types, DimSpan a, DimSpan b) {
    const DType dtype = DrawType(types);
    AddOperand(RandomArray(random_, dtype, a));
    if (types == Types::kBlocks) {
      const DType format = kBlockTypes[random_.Int(0, b[0] % kKQuantValues == 0 ? 4 : 1)];
      const Array blocks = RandomArray(random_, format, {b[1], b[0]});
      operands_.push_back(Apply(Store(blocks), PermuteStep{{1, 0}}));
    } else if (types == Types::kInteger && random_.OneIn(4)) {
      AddOperand(RandomArray(random_, DType::kInt8, b, -64, 63));
    } else {
      AddOperand(RandomArray(random_, random_.OneIn(2) ? dtype : DrawType(types), b));
    }
    if (random_.OneIn(8)) operands_[0] = Resident(operands_[0], !random_.OneIn(3));
    if (random_.OneIn(2)) operands_[1] = Resident(operands_[1], !random_.OneIn(3));
  }

  DType DrawType(Types types) {
    if (types == Types::kFloat32) return DType::kFloat32;
    if (types == Types::kInteger) return random_.Pick(kBytes);
    if (types == Types::kAnyFloat) return random_.Pick(kFloats);
    return random_.Pick({DType::kFloat32, DType::kFloat32, DType::kFloat16, DType::kBFloat16});
  }

  // None, one, or `count`.
  std::vector<int32_t> DrawZeroPoints(int operand, int64_t count) {
    const DType dtype = operands_[operand].spec.dtype;
    if (!IsByteInteger(dtype) || random_.OneIn(3)) return {};
    const IntegerRange range = RangeOf(dtype);
    return DrawIntegers(random_.OneIn(2) ? 1 : count, range.min, range.max);
  }

  template <typename OpOptions>
  Problem Finish(OpOptions options, DimSpan shape, std::vector<ListAxis> axes) {
    shape_.assign(shape.begin(), shape.end());
    axes_ = std::move(axes);
    const DType dtype = operands_[0].spec.dtype;
    const bool is_map = std::is_same_v<OpOptions, MapOptions>;
    if (is_map || !random_.OneIn(4)) {
      if (IsFloat(dtype)) {
        const auto is_double = [](const Stored& x) { return x.spec.dtype == DType::kFloat64; };
        AddFloatStages(std::ranges::none_of(operands_, is_double));
      } else {
        AddIntegerStages();
      }
    }
    options.stages = stages_;
    return {operands_, options, plain_ ? RowMajorLayout{} : RandomLayout(random_, shape)};
  }

 private:
  std::vector<int32_t> DrawIntegers(int64_t count, int64_t low, int64_t high) {
    std::vector<int32_t> values(count);
    for (int32_t& value : values) value = static_cast<int32_t>(random_.Int(low, high));
    return values;
  }

  std::vector<double> DrawScales(int64_t count) {
    // Most bring sums into a byte's range. Powers of two make ties.
    const auto exponent = static_cast<int>(random_.OneIn(6) ? random_.Int(-34, 28) : -9);
    std::vector<double> scales(count);
    for (double& scale : scales) {
      scale = std::ldexp(random_.OneIn(4) ? 1 : random_.Real(0, 1), exponent);
    }
    return scales;
  }

  ListAxis DrawAxis() {
    ListAxis along = random_.Pick(axes_);
    if (along.length == 0 || random_.OneIn(4)) along.length = 1;
    return along;
  }

  // A tensor that broadcasts to the result.
  int DrawTensor(std::optional<DType> dtype = std::nullopt) {
    Dims shape(shape_.begin() + (random_.OneIn(3) ? random_.Int(0, std::ssize(shape_)) : 0),
               shape_.end());
    for (int64_t& length : shape) length = random_.OneIn(6) ? 1 : length;
    if (!dtype) dtype = random_.OneIn(3) ? random_.Pick(kFloats) : DType::kFloat32;
    return AddOperand(RandomArray(random_, *dtype, shape));
  }

  Stage DrawFloatStage() {
    switch (random_.Int(0, 6)) {
      case 0:
        return ScaleStage{random_.Real(-3, 3)};
      case 1: {
        const ListAxis along = DrawAxis();
        const DType dtype = random_.OneIn(5) ? DType::kInt16 : random_.Pick(kFloats);
        return BiasStage{AddOperand(RandomArray(random_, dtype, {along.length}, -2, 2)),
                         along.axis};
      }
      case 2:
        return AddStage{DrawTensor(), random_.Pick({1.0, -0.3})};
      case 3:
        return ActivateStage{
            random_.Pick({Activation::kRelu, Activation::kRelu6, Activation::kLeakyRelu}),
            random_.Real(-1, 2)};
      case 4:
        return MultiplyStage{DrawTensor()};
      case 5:
        return WhereStage{DrawTensor(DType::kBool), DrawTensor(), random_.OneIn(2)};
      default:
        return ClampStage{random_.Real(-4, -1), random_.Real(1, 4)};
    }
  }

  void AddFloatStages(bool in_float32) {
    for (int64_t left = random_.Int(1, 4); left > 0; --left) stages_.push_back(DrawFloatStage());
    if (random_.OneIn(4)) {
      stages_.emplace_back(CastStage{random_.Pick(kFloats)});
    } else if (in_float32 && random_.OneIn(6)) {
      stages_.emplace_back(QuantizeStage{random_.Real(0.01, 0.1), DrawIntegers(1, 0, 127)[0]});
      stages_.emplace_back(CastStage{random_.Pick(kNarrowIntegers)});
    }
  }

  Stage DrawRequantize() {
    const ListAxis along = DrawAxis();
    RequantizeStage stage{
        .zero_point = DrawIntegers(1, 0, 127)[0],
        .rounding = random_.Pick({Rounding::kFloat, Rounding::kDouble, Rounding::kSingle}),
        .axis = along.axis};
    if (stage.rounding == Rounding::kFloat || random_.OneIn(2)) {
      stage.scales = DrawScales(along.length);
    } else {
      stage.multipliers = DrawIntegers(along.length, 1 << 30, INT32_MAX);
      stage.exponents = DrawIntegers(along.length, -12, random_.Pick({-8, 2}));
    }
    return stage;
  }

  void AddIntegerStages() {
    if (const ListAxis along = DrawAxis(); random_.OneIn(2)) {
      const Array bias = RandomArray(random_, DType::kInt32, {along.length}, -50'000, 50'000);
      stages_.emplace_back(BiasStage{AddOperand(bias), along.axis});
    }
    if (random_.OneIn(4)) stages_.emplace_back(ActivateStage{Activation::kRelu});
    const ListAxis along = DrawAxis();
    const int64_t ending = random_.Int(0, 6);
    if (ending == 0) {
      stages_.emplace_back(DequantizeStage{DrawScales(along.length), along.axis});
      if (random_.OneIn(2)) AddFloatStages(true);
    } else if (ending == 1) {
      stages_.emplace_back(IntegerScaleStage{DrawIntegers(along.length, -999, 999),
                                             DrawIntegers(along.length, -9, 99'999),
                                             DrawIntegers(1, 0, 31)[0], along.axis});
      stages_.emplace_back(CastStage{random_.Pick(kNarrowIntegers), random_.OneIn(2)});
    } else if (ending > 2) {
      stages_.push_back(DrawRequantize());
      if (random_.OneIn(3)) stages_.emplace_back(ClampStage{3, 100});
      stages_.emplace_back(CastStage{random_.Pick(kNarrowIntegers)});
    }
  }

  Random& random_;
  bool plain_;
  std::vector<Stored> operands_;
  std::vector<Stage> stages_;
  Dims shape_;
  std::vector<ListAxis> axes_;
};

// Often tiny, sometimes a whole number of vectors, rarely empty.
int64_t DrawLength(Random& random, int64_t most) {
  if (random.OneIn(60)) return 0;
  if (random.OneIn(6)) return 8 * random.Int(1, 8);
  return random.Int(1, random.Pick<int64_t>({1, 7, 20, 40, most}));
}

// Batch axes that broadcast to `batch`, and then `matrix`.
Dims DrawBatched(Random& random, DimSpan batch, DimSpan matrix) {
  Dims shape(batch.begin() + (random.OneIn(3) ? random.Int(0, std::ssize(batch)) : 0), batch.end());
  for (int64_t& length : shape) length = random.OneIn(4) ? 1 : length;
  shape.insert(shape.end(), matrix.begin(), matrix.end());
  return shape;
}

// Adds a spatial axis on which the padded image holds the kernel.
void AddAxis(Random& random, ConvLayer& layer, int64_t kernel, int64_t stride, int64_t most) {
  const int64_t dilation = random.OneIn(5) ? random.Int(2, 3) : 1;
  Padding pad{kernel / 2, kernel / 2};
  if (random.OneIn(3)) pad = {random.Int(0, 4), random.Int(0, 4)};
  const int64_t least = (kernel - 1) * dilation + 1 - pad.before - pad.after;
  layer.image.push_back(std::max(least, random.Int(1, most)));
  layer.kernel.push_back(kernel);
  layer.window.strides.push_back(stride);
  layer.window.dilations.push_back(dilation);
  layer.window.pads.push_back(pad);
}

bool Suits(int64_t drawn, int64_t work) {
  return drawn <= work && (work <= kSmallWork || 2 * drawn >= work);
}

int64_t WorkOf(const ConvLayer& layer) {
  return layer.batch * layer.outputs * layer.channels / layer.groups * ElementCount(layer.image) *
         ElementCount(layer.kernel) / ElementCount(layer.window.strides);
}

}  // namespace

std::string NameOfTypes(const ::testing::TestParamInfo<Types>& info) {
  constexpr const char* kNames[] = {"Float32", "AnyFloat", "Integer", "Blocks"};
  return kNames[static_cast<int>(info.param)];
}

Problem RandomProduct(Random& random, Types types, DimSpan a, DimSpan b) {
  Drawing drawing(random);
  drawing.AddFactors(types, a, b);
  const MatMulOptions options{drawing.DrawZeroPoints(0, a.size() > 1 ? a[a.size() - 2] : 1),
                              drawing.DrawZeroPoints(1, b.size() > 1 ? b.back() : 1)};
  const Dims shape = ProductShape(a, b);
  std::vector<ListAxis> axes = RowsAndColumns(shape);
  if (a.size() == 1 || b.size() == 1) axes = {{std::nullopt, b.size() == 1 ? 1 : b.back()}};
  return drawing.Finish(options, shape, axes);
}

Problem RandomProduct(Random& random, Types types, int64_t work) {
  while (true) {
    Dims batch(random.Pick({0, 0, 0, 1, 1, 2}));
    for (int64_t& length : batch) length = random.Int(1, 4);
    const int64_t m = DrawLength(random, 150);
    const int64_t n = DrawLength(random, 150);
    int64_t k = DrawLength(random, 150);
    if (random.OneIn(4)) k = kStrictBlockDepth * random.Int(1, 3) + random.Int(-2, 40);
    if (types == Types::kBlocks) k = RoundUp(k, random.Pick({kBlockValues, kKQuantValues}));
    if (!Suits(ElementCount(batch) * (m + 2) * (n + 2) * (k + 8), work)) continue;
    const Dims a = random.OneIn(12) ? Dims{k} : DrawBatched(random, batch, {m, k});
    if (types == Types::kBlocks) return RandomProduct(random, types, a, {k, n});
    const Dims b = random.OneIn(12) ? Dims{k} : DrawBatched(random, batch, {k, n});
    return RandomProduct(random, types, a, b);
  }
}

Problem RandomMapping(Random& random, Types types) {
  Dims shape(random.Int(0, 4));
  for (int64_t& length : shape) length = random.Int(1, 4);
  if (shape.size() >= 2) shape.end()[-2] = random.Int(1, 20);
  if (!shape.empty()) shape.back() = DrawLength(random, 100);
  Drawing drawing(random);
  DType dtype = drawing.DrawType(types);
  if (types == Types::kInteger) dtype = random.Pick({dtype, DType::kInt16, DType::kInt32});
  drawing.AddOperand(dtype == DType::kInt32 ? RandomArray(random, dtype, shape, -1e5, 1e5)
                                            : RandomArray(random, dtype, shape));
  return drawing.Finish(MapOptions{}, shape, RowsAndColumns(shape));
}

Problem RandomConvolution(Random& random, Types types, const ConvLayer& layer) {
  ConvOptions options{layer.window, layer.groups, random.OneIn(2)};
  Dims x = layer.image;
  x.insert(options.channels_last ? x.end() : x.begin(), layer.channels);
  x.insert(x.begin(), layer.batch);
  Dims w = layer.kernel;
  w.insert(w.begin(), {layer.outputs, layer.channels / layer.groups});
  Drawing drawing(random);
  drawing.AddFactors(types, x, w);
  options.x_zero_point = EntryAt(drawing.DrawZeroPoints(0, 1), 0);
  options.w_zero_points = drawing.DrawZeroPoints(1, layer.outputs);
  return drawing.Finish(
      options, ConvolutionShape(x, w, options),
      {{std::nullopt, layer.outputs}, {options.channels_last ? -1 : 1, layer.outputs}});
}

ConvLayer RandomLayer(Random& random, int64_t work) {
  while (true) {
    ConvLayer layer{.groups = random.Pick({1, 1, 1, 2, 3}), .batch = random.Pick({1, 1, 2, 3})};
    layer.channels = layer.groups * random.Int(1, random.Pick({3, 20, 140}));
    layer.outputs = layer.groups * random.Int(1, random.Pick({3, 20, 40}));
    const int64_t rank = random.Pick({1, 2, 2, 2, 3});
    const bool pointwise = random.OneIn(6);
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t kernel = pointwise ? 1 : random.Pick({1, 2, 3, 3, 3, 4, 7});
      AddAxis(random, layer, kernel, random.Pick({1, 1, 1, 2, 3}), 48 / (rank * rank) + 4);
    }
    if (random.OneIn(5)) {
      layer.window.pads.clear();
      layer.window.auto_pad = random.Pick({AutoPad::kSameUpper, AutoPad::kSameLower});
    }
    if (Suits(WorkOf(layer), work)) return layer;
  }
}

ConvLayer RandomSmallGroupLayer(Random& random, int64_t work) {
  while (true) {
    ConvLayer layer{.groups = random.Int(2, 40), .batch = random.Int(1, 2)};
    if (random.OneIn(3)) layer.groups = RoundUp(layer.groups, 16);
    layer.channels = layer.groups * random.Pick({1, 1, 1, 1, 1, 1, 2, 4, 8});
    layer.outputs = random.OneIn(3) ? layer.groups * random.Int(1, 5) : layer.channels;
    const int64_t kernel = random.Pick({3, 3, 3, 3, 5, 5, 1, 2});
    const int64_t stride = random.Pick({1, 1, 2});
    AddAxis(random, layer, kernel, stride, 9);
    AddAxis(random, layer, kernel, stride, 40);
    if (Suits(WorkOf(layer), work)) return layer;
  }
}

}  // namespace tilewire::test
