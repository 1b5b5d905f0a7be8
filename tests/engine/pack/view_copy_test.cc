// Views and their copies, against steps that move the data.
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "gtest/gtest.h"
#include "tilewire/engine/pack/view_copy.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/tests/engine/pack/eager_steps.h"
#include "tilewire/tests/support/tensors.h"

namespace tilewire::test {
namespace {

constexpr std::array kOneTypeOfEachSize = {DType::kUInt8, DType::kInt16, DType::kInt32,
                                           DType::kInt64};

Array ReadBox(const Stored& tensor, Isa isa, const Box& box, const View& layout) {
  const Stored out = Store(Array(tensor.spec.dtype, box.size), layout);
  ViewCopier(tensor.spec, isa)
      .Read(tensor.storage.data(), box,
            out.storage.data() + BytesOf(out.spec.dtype, layout.offset()), layout.strides());
  EXPECT_TRUE(out.storage.MarginsIntact());
  return Load(out);
}

::testing::AssertionResult ReadsWhole(const Stored& tensor, const Array& expected,
                                      const View& layout) {
  const Dims origin(expected.shape.size());
  for (const Isa isa : SupportedIsas()) {
    auto same = SameBits(ReadBox(tensor, isa, {origin, expected.shape, {}}, layout), expected);
    if (!same) return same << " on " << Name(isa) << " for " << Describe(tensor.spec);
  }
  return ::testing::AssertionSuccess();
}

View RandomPlainLayout(Random& random, DimSpan shape) {
  while (true) {
    View view = Must(LayOut(DType::kInt8, shape, RandomLayout(random, shape))).tensor.view;
    if (view.is_strided()) return view;
  }
}

void ExpectRandomBox(Random& random, const Stored& tensor) {
  Dims begin;
  Dims size;
  Dims step;
  SliceStep slice;
  for (const int64_t length : tensor.spec.shape()) {
    begin.push_back(random.Int(0, length / 2));
    step.push_back(random.Pick<int64_t>({1, 1, 2, 3}));
    size.push_back(random.Int(1, CeilDiv(length - begin.back(), step.back())));
    slice.ranges.push_back({begin.back(), begin.back() + size.back() * step.back(), step.back()});
  }
  const View layout = RandomPlainLayout(random, size);
  EXPECT_TRUE(SameBits(ReadBox(tensor, SupportedIsas().back(), {begin, size, step}, layout),
                       Load(Apply(tensor, slice))));
}

TEST(ViewCopier, AgreesWithEagerStepsOnRandomChains) {
  std::array<int, 4> kinds = {};
  for (int seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Dims shape(random.Int(0, 3));
    for (int64_t& length : shape) length = random.Pick<int64_t>({1, 2, 3, 4, 6, 12});
    const DType dtype = random.Pick(kOneTypeOfEachSize);
    Array expected = RandomArray(random, dtype, shape);
    Stored tensor = Store(expected, View(shape), seed % 2 == 0 ? Guard::kAfter : Guard::kBefore);
    for (int64_t steps = random.Int(1, 12); steps > 0; --steps) {
      Stepped stepped = TakeRandomStep(random, expected);
      const int64_t extent = tensor.spec.view.extent();
      tensor = Apply(tensor, stepped.step);
      expected = std::move(stepped.array);
      ASSERT_LE(tensor.spec.view.extent(), extent);
    }
    ++kinds[static_cast<int>(tensor.spec.view.kind())];
    ASSERT_TRUE(SameBits(Load(tensor), expected));
    ASSERT_TRUE(ReadsWhole(tensor, expected, RandomPlainLayout(random, expected.shape)));
    if (expected.size() > 0) ExpectRandomBox(random, tensor);
  }
  for (const int count : kinds) EXPECT_GE(count, 20);
}

TEST(ViewCopier, TransposesNarrowAndRaggedMatrices) {
  Random random(1);
  for (const DType dtype : kOneTypeOfEachSize) {
    for (const int64_t narrow : {2, 3, 4, 5, 8, 17}) {
      for (const int64_t wide : {7, 32, 45}) {
        for (const Dims& shape : {Dims{2, narrow, wide}, Dims{2, wide, narrow}}) {
          const Stored tensor =
              Apply(Store(RandomArray(random, dtype, shape)), PermuteStep{{0, 2, 1}});
          ASSERT_TRUE(ReadsWhole(tensor, Load(tensor), View(tensor.spec.shape())));
        }
      }
    }
  }
}

TEST(ViewCopier, ReadsRowsWithoutPassingTheirEnds) {
  Random random(2);
  for (const DType dtype : kOneTypeOfEachSize) {
    for (const int64_t length : {1, 2, 3, 4, 7, 8, 15, 16, 17, 32, 33, 64, 65, 130}) {
      for (const int64_t stride : {-1, 0, 1, 2, 3}) {
        const View view =
            Must(View::Strided({2, length}, {400, stride}, stride < 0 ? length - 1 : 0));
        for (const Guard guard : {Guard::kBefore, Guard::kAfter}) {
          const Stored tensor = Store(RandomArray(random, dtype, view.shape()), view, guard);
          ASSERT_TRUE(ReadsWhole(tensor, Load(tensor), View(view.shape())));
        }
      }
    }
  }
}

TEST(ViewCopier, WritesEveryLayoutOfAResult) {
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    Dims shape(random.Int(1, 3));
    for (int64_t& length : shape) length = random.Int(1, 13);
    const DType dtype = random.Pick(kOneTypeOfEachSize);
    Array values = RandomArray(random, dtype, shape);
    const ResultSpec result = Must(LayOut(dtype, shape, RandomLayout(random, shape)));
    const GuardedBuffer storage(result.bytes, SizeOf(dtype));
    const TensorSpec flat = {dtype, Must(result.tensor.view.Reshape({-1}))};
    const int64_t head = random.Int(0, values.size());
    const ViewCopier copier(flat, SupportedIsas().back());
    copier.Write(storage.data(), {{0}, {head}, {}}, values.bytes.data(), {1});
    copier.Write(storage.data(), {{head}, {values.size() - head}, {}},
                 values.bytes.data() + BytesOf(dtype, head), {1});
    ASSERT_TRUE(SameBits(Load(result.tensor, storage.data()), values)) << seed;
  }
}

}  // namespace

}  // namespace tilewire::test
