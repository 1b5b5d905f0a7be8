#include "tilewire/engine/program/self_check.h"

#include <algorithm>
#include <random>
#include <vector>

#include "tilewire/engine/kernels/unary_functions.h"
#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/runtime/buffer.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

struct Problem {
  Op op;
  std::vector<TensorSpec> operands;
  bool is_rectified = false;  // The first operand is as a ReLU leaves it, which opens shortcuts.
};

// The lengths are odd, so that each problem has both whole and ragged tiles.
std::vector<Problem> Problems() {
  using enum DType;
  const auto of = [](DType dtype, DimSpan shape) { return TensorSpec{dtype, View(shape)}; };
  const auto product = [&](DType a, DType b, std::vector<Stage> stages = {}) {
    return Problem{MatMulOptions{.stages = std::move(stages)}, {of(a, {7, 19}), of(b, {19, 69})}};
  };
  const auto blocks = [&](DType format) {
    const int64_t depth = BlockValues(format);
    return Problem{MatMulOptions{},
                   {of(kFloat32, {1, depth}), {format, *View({5, depth}).Permute({1, 0})}}};
  };
  const auto conv = [&](DType dtype, int64_t groups, bool last) {
    const ConvOptions options = {{{1}, {1}, {{1, 1}}}, groups, last};
    const Dims image = last ? Dims{1, 3, 7, 4} : Dims{1, 4, 3, 19};
    return Problem{options, {of(dtype, image), of(dtype, {4, 4 / groups, 3, 3})}};
  };
  const auto rectified = [&](DType x, DType w) {
    const ConvOptions options = {{{1}, {1}, {{0, 0}}}, 1, true};
    return Problem{options, {of(x, {1, 13, 56}), {w, View({59, 56, 1}), true}}, true};
  };
  const TensorSpec rows = of(kFloat32, {5, 37});
  return {
      product(kFloat32, kFloat32, {ActivateStage{Activation::kGelu}}),
      product(kFloat64, kFloat64),
      product(kFloat16, kFloat16),
      product(kBFloat16, kBFloat16),
      product(kUInt8, kInt8),
      product(kInt8, kInt8, {RequantizeStage{.scales = {0.001}}, CastStage{kInt8}}),
      rectified(kFloat32, kFloat32),
      rectified(kUInt8, kInt8),
      blocks(kQ4_0),
      blocks(kQ6_K),
      conv(kFloat32, 1, true),
      conv(kFloat32, 4, true),
      conv(kFloat32, 4, false),
      conv(kInt8, 4, true),
      {MatMulOptions{}, {rows, of(kFloat32, {37})}},
      {AttentionOptions{}, {rows, rows, rows}},
      {SoftmaxOptions{}, {rows}},
      {LayerNormOptions{}, {rows}},
      {QuantizeOptions{}, {rows}},
      {BinaryOptions{BinaryOperator::kDivide}, {rows, of(kFloat32, {37})}},
      {UnaryOptions{UnaryFunction::kSin}, {rows}},
  };
}

// Floats of every width are kept small and finite by the bits that their bytes lack.
std::vector<std::byte> RandomBytes(const TensorSpec& spec, std::minstd_rand& random) {
  std::vector<std::byte> bytes(StorageBytes(spec));
  const int64_t width = IsBlockFormat(spec.dtype) ? 2 : SizeOf(spec.dtype);
  for (int64_t i = 0; i < std::ssize(bytes); ++i) {
    bytes[i] = static_cast<std::byte>(random() >> 8);
    if (IsInteger(spec.dtype) || i % width != width - 1) continue;
    const bool is_half = spec.dtype == DType::kFloat16 || IsBlockFormat(spec.dtype);
    bytes[i] = (bytes[i] & std::byte{0x80}) | std::byte(is_half ? 0x38 : 0x3f);
  }
  return bytes;
}

// Makes most floats 0, and all but the first few bytes small.
void Rectify(DType dtype, std::vector<std::byte>& bytes) {
  for (size_t i = 8; i < bytes.size(); ++i) {
    bytes[i] &= std::byte(IsInteger(dtype) ? 0x3f : i / 4 % 5 == 0 ? 0xff : 0);
  }
}

// Returns all the results, one after another.
absl::StatusOr<std::vector<std::byte>> Run(const Problem& problem,
                                           absl::Span<const Operand> operands, Isa isa) {
  TW_ASSIGN_OR_RETURN(const auto op, PlanOp(problem.op, problem.operands, {}, {.isa = isa}));
  TW_ASSIGN_OR_RETURN(const Buffer scratch, Buffer::Allocate(op->info().scratch_bytes));
  const int64_t stride = RoundUp(op->info().results[0].bytes, kAlignment);
  std::vector<std::byte> bytes(stride * op->info().results.size());
  std::vector<std::byte*> results;
  for (int64_t at = 0; at < std::ssize(bytes); at += stride) results.push_back(&bytes[at]);
  TW_RETURN_IF_ERROR(op->Run(operands, results, {.scratch = scratch.span()}));
  return bytes;
}

}  // namespace

absl::Status CheckKernels(Isa isa) {
  std::minstd_rand random;  // NOLINT(cert-msc51-cpp): every start checks the same numbers.
  for (const Problem& problem : Problems()) {
    std::vector<std::vector<std::byte>> storage;
    std::vector<Operand> operands;
    for (const TensorSpec& spec : problem.operands) {
      operands.push_back({storage.emplace_back(RandomBytes(spec, random)).data()});
    }
    if (problem.is_rectified) Rectify(problem.operands[0].dtype, storage[0]);
    TW_ASSIGN_OR_RETURN(const auto expected, Run(problem, operands, Isa::kPortable));
    TW_ASSIGN_OR_RETURN(const auto actual, Run(problem, operands, isa));
    if (actual == expected) continue;
    return absl::InternalError(
        absl::StrCat("the ", Name(isa), " kernels' bits for ", Name(problem.op), " of ",
                     Name(problem.operands.back().dtype), " differ from the portable kernels'"));
  }
  return absl::OkStatus();
}

}  // namespace tilewire
