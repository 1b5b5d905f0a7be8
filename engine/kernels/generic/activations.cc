// The activations, on rows in place. Each is one long chain of operations, so the compiler is asked
// to interleave those of neighbouring vectors.
#include "tilewire/engine/kernels/generic/arrays.h"
#include "tilewire/engine/kernels/generic/output.h"

namespace tilewire::TW_ISA {
namespace {

template <typename V, typename F>
void Update(MutableRows rows, int64_t count, int64_t columns, F f) {
  using Run = Tile<V, 1, 4>;
  for (; count > 0; --count, rows.data += rows.stride) {
    std::byte* at = rows.data;
    for (int64_t runs = columns / Run::kColumns; runs > 0; --runs, at += sizeof(Run)) {
      StoreTile(Map(f, LoadTile<Run>(at, 0)), at, 0);
    }
    ForEachVector<V>(columns % Run::kColumns, [&](int64_t first, int64_t lanes) TW_INLINE_LAMBDA {
      StoreAt(at, first, lanes, f(LoadAt<V>(at, first, lanes)));
    });
  }
}

template <typename V>
void ActivateAs(const KernelStage& stage, MutableRows rows, int64_t count, int64_t columns) {
  if (rows.stride == columns * static_cast<int64_t>(sizeof(Lane<V>))) {
    columns *= count;
    count = 1;
  }
  const auto update = [&](auto f) { Update<V>(rows, count, columns, f); };
  switch (stage.function) {
    case Activation::kLeakyRelu:
      return update([slope = NumberOf<V>(stage, 0)](V x) { return x < 0 ? x * slope : x; });
    case Activation::kSigmoid:
      return update([](V x) TW_INLINE_LAMBDA { return Sigmoid(x); });
    case Activation::kTanh:
      return update([](V x) TW_INLINE_LAMBDA { return Tanh(x); });
    case Activation::kGelu:
      return update([](V x) TW_INLINE_LAMBDA { return Gelu(x); });
    case Activation::kGeluTanh:
      return update([](V x) TW_INLINE_LAMBDA { return GeluTanh(x); });
    case Activation::kSilu:
      return update([](V x) TW_INLINE_LAMBDA { return Silu(x); });
    case Activation::kHardSwish:
      return update([](V x) TW_INLINE_LAMBDA { return HardSwish(x); });
    case Activation::kRelu:
    case Activation::kRelu6:
      return;  // ReLU and ReLU6 are lowered to clamps.
  }
}

}  // namespace

void ActivateRows(const KernelStage& stage, DType dtype, MutableRows rows, int64_t count,
                  int64_t columns) {
  if (dtype == DType::kFloat32) return ActivateAs<F32>(stage, rows, count, columns);
  ActivateAs<F64>(stage, rows, count, columns);
}

void AddActivationKernels(Kernels& kernels) { kernels.activate = ActivateRows; }

}  // namespace tilewire::TW_ISA
