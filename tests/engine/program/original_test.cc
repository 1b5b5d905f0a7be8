// A weight's own pages go once it is packed, and come back whole for whatever else reads them.
#include "tilewire/engine/runtime/original.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tilewire/tests/engine/program/test_graph.h"

namespace tilewire::test {
namespace {

using enum DType;

// A graph whose input 1 is a weight with an Original.
class Weighted : public TestGraph {
 public:
  Weighted(DimSpan x_shape, DType dtype, DimSpan shape)
      : x(Input(x_shape)),
        w(Weights(shape, dtype)),
        bytes_(StorageBytes(inputs[1].spec)),
        storage_(Must(Buffer::Allocate(bytes_))),
        original_(storage_.span()) {
    std::copy_n(inputs[1].storage.data(), bytes_, storage_.data());
  }

  // Runs the graph, and expects the bits that it gives without an Original.
  void RunAndCompare(const Cpu& cpu) {
    const Plan plan = Must(MakePlan(cpu));
    const Buffer workspace = Must(Buffer::Allocate(plan.info().workspace_bytes));
    const auto run = [&](const Operand& weight) {
      std::vector<std::byte> result(plan.info().results[0].bytes);
      EXPECT_EQ(plan.Run({{inputs[0].storage.data()}, weight}, {result.data()},
                         {.pool = &SharedPool(), .scratch = workspace.span()}),
                absl::OkStatus());
      return result;
    };
    EXPECT_TRUE(run({storage_.data(), inputs[1].packed.get(), &original_}) ==
                run({inputs[1].storage.data()}));
  }

  bool IsWhole() const {
    return std::equal(storage_.data(), storage_.data() + bytes_, inputs[1].storage.data());
  }
  void Keep() { original_.Keep(); }

  Use x;
  Use w;

 private:
  int64_t bytes_;
  Buffer storage_;
  Original original_;
};

void ExpectReleasedAndRestored(Weighted& graph, const Cpu& cpu) {
  graph.RunAndCompare(cpu);
  EXPECT_FALSE(graph.IsWhole());
  graph.RunAndCompare(cpu);
  EXPECT_FALSE(graph.IsWhole());
  graph.Keep();
  EXPECT_TRUE(graph.IsWhole());
  graph.RunAndCompare(cpu);
  EXPECT_TRUE(graph.IsWhole());
}

TEST(Original, OfAProductIsReleasedAndRestored) {
  for (const Cpu& cpu : TestCpus()) {
    for (const DType dtype : {kFloat32, kFloat16, kFloat64}) {
      Weighted plain({3, 700}, dtype, {700, 101});
      plain.Return(plain.Add(MatMulOptions{}, {plain.x, plain.w}));
      ExpectReleasedAndRestored(plain, cpu);

      Weighted batched({2, 3, 530}, dtype, {2, 75, 530});
      batched.Return(
          batched.Add(MatMulOptions{}, {batched.x, Then(batched.w, PermuteStep{{0, 2, 1}})}));
      ExpectReleasedAndRestored(batched, cpu);
    }
  }
}

TEST(Original, OfAConvolutionIsReleasedAndRestored) {
  for (const Cpu& cpu : TestCpus()) {
    Weighted graph({1, 140, 4, 4}, kFloat32, {74, 70, 3, 3});
    graph.Return(graph.Add(ConvOptions{.groups = 2}, {graph.x, graph.w}));
    ExpectReleasedAndRestored(graph, cpu);
  }
}

TEST(Original, ComesBackForALaterStep) {
  Weighted graph({300, 300}, kFloat32, {300, 300});
  const Use product = graph.Add(SoftmaxOptions{}, {graph.Add(MatMulOptions{}, {graph.x, graph.w})});
  graph.Return(graph.Add(BinaryOptions{BinaryOperator::kAdd}, {product, graph.w}));
  graph.RunAndCompare(TestCpus().back());
  EXPECT_TRUE(graph.IsWhole());
}

TEST(Original, ComesBackForAnotherForm) {
  Weighted graph({3, 300}, kFloat32, {300, 300});
  const Use product = graph.Add(MatMulOptions{}, {graph.x, graph.w});
  graph.Return(graph.Add(MatMulOptions{}, {product, Then(graph.w, PermuteStep{{1, 0}})}));
  graph.RunAndCompare(TestCpus().back());
  EXPECT_TRUE(graph.IsWhole());
}

TEST(Original, StaysIfTheFormLacksSomeOfIt) {
  for (const Range rows : {Range{0, 150}, Range{.step = 2}, Range{150}}) {
    Weighted graph({3, 150}, kFloat32, {300, 300});
    graph.Return(graph.Add(MatMulOptions{}, {graph.x, Then(graph.w, SliceStep{{rows}})}));
    graph.RunAndCompare(TestCpus().back());
    EXPECT_TRUE(graph.IsWhole());
  }
}

TEST(Original, StaysIfThereIsNoRoomForTheForm) {
  Weighted graph({1, 140, 4, 4}, kFloat32, {74, 140, 3, 3});
  graph.inputs[1] = Resident(graph.inputs[1], /*room=*/false);
  graph.Return(graph.Add(ConvOptions{}, {graph.x, graph.w}));
  graph.RunAndCompare(TestCpus().back());
  EXPECT_TRUE(graph.IsWhole());
}

}  // namespace
}  // namespace tilewire::test
