#include "tilewire/engine/ops/common/cell_operator.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Fewer elements than this are not worth waking a thread for.
constexpr int64_t kElementsForOneThread = int64_t{1} << 16;
// The first helper is usually still awake from the last op, and has half of the elements in its
// cache.
constexpr int64_t kElementsForTwoThreads = int64_t{1} << 15;
constexpr int64_t kZeroingBytes = int64_t{1} << 18;

}  // namespace

CellOperator::CellOperator(const char* algorithm, absl::Span<const ResultSpec> results,
                           int64_t operations)
    : info_{.algorithm = algorithm,
            .results = {results.begin(), results.end()},
            .operations = operations} {}

void CellOperator::Schedule(int64_t pieces, int64_t elements, const Cpu& cpu) {
  const int64_t worthwhile = std::max<int64_t>(elements / kElementsForOneThread,
                                               elements < kElementsForTwoThreads ? 1 : 2);
  const int64_t useful = std::min(pieces, worthwhile);
  info_.threads = static_cast<int>(std::clamp<int64_t>(useful, 1, cpu.threads));
  info_.scratch_bytes = shared_layout_.bytes() + scratch_layout_.bytes() * info_.threads;
}

absl::Status CellOperator::Run(absl::Span<const Operand> operands,
                               absl::Span<std::byte* const> results, const Context& context) const {
  const Arguments run = {operands, results, &context};
  for (size_t i = 0; i < info_.results.size(); ++i) {
    if (!info_.results[i].tile_padding) continue;
    const int64_t bytes = info_.results[i].bytes;
    TW_RETURN_IF_ERROR(ForEach(run, CeilDiv(bytes, kZeroingBytes), [&](int64_t piece, std::byte*) {
      const int64_t begin = piece * kZeroingBytes;
      std::memset(results[i] + begin, 0, std::min(kZeroingBytes, bytes - begin));
      return absl::OkStatus();
    }));
  }
  return Compute(run);
}

absl::Status CellOperator::ForEach(const Arguments& run, int64_t pieces, Piece body) const {
  std::byte* const shares = run.context->scratch.data() + shared_layout_.bytes();
  return ParallelFor(*run.context, pieces, info_.threads, Math::kStrict,
                     [&](int64_t piece, int worker) {
                       return body(piece, shares + worker * scratch_layout_.bytes());
                     });
}

absl::Status CheckOperands(absl::Span<const TensorSpec> operands,
                           absl::Span<const char* const> names) {
  if (operands.size() != names.size()) {
    return Invalid("there are ", operands.size(), " operands, not ", names.size());
  }
  for (size_t i = 0; i < names.size(); ++i) {
    TW_RETURN_IF_ERROR(Annotate(CheckSpec(operands[i]), names[i]));
  }
  return absl::OkStatus();
}

absl::Status CheckHoldsFloats(const char* name, const TensorSpec& spec) {
  if (IsFloat(spec.dtype)) return absl::OkStatus();
  return Invalid(name, " is ", Name(spec.dtype), " but must hold floats; cast it to float32");
}

absl::Status CheckHoldsNumbers(const char* name, const TensorSpec& spec) {
  if (IsFloat(spec.dtype) || IsInteger(spec.dtype)) return absl::OkStatus();
  return Invalid(name, " is ", Name(spec.dtype), " but must hold floats or integers");
}

absl::Status CheckHoldsElements(const char* name, const TensorSpec& spec) {
  if (!IsBlockFormat(spec.dtype)) return absl::OkStatus();
  return Invalid(name, " is ", Name(spec.dtype), ", a block format; dequantize it first");
}

absl::Status CheckHolds(const char* name, const TensorSpec& spec, DType dtype) {
  if (spec.dtype == dtype) return absl::OkStatus();
  return Invalid(name, " is ", Name(spec.dtype), " but must be ", Name(dtype));
}

absl::StatusOr<TensorSpec> Broadcast(const char* name, const TensorSpec& spec, DimSpan shape) {
  absl::StatusOr<View> view = spec.view.Expand(shape);
  if (view.ok()) return TensorSpec{spec.dtype, *std::move(view)};
  return Invalid(name, " is ", ToString(spec.shape()), ", which does not broadcast to ",
                 ToString(shape));
}

absl::StatusOr<int64_t> NumberOf(const char* name, const LengthOption& option) {
  if (!option.formula.empty()) return Invalid(name, " is a formula, which needs a program");
  if (option.value >= -kMaxElements && option.value <= kMaxElements) return option.value;
  return Invalid(name, " is ", option.value, ", but must be from -2^48 to 2^48");
}

}  // namespace tilewire
