#include "tilewire/engine/gemm/number_list.h"

#include <utility>

#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

absl::StatusOr<NumberList> NumberList::OfOperand(const char* field, int operand,
                                                 absl::Span<const TensorSpec> operands,
                                                 bool integers) {
  if (operand < 0 || std::cmp_greater_equal(operand, operands.size())) {
    return Invalid(field, " names operand ", operand, ", which does not exist");
  }
  const TensorSpec& spec = operands[operand];
  TW_RETURN_IF_ERROR(Annotate(CheckSpec(spec), field));
  if (!IsInteger(spec.dtype) && (integers || !IsFloat(spec.dtype))) {
    return Invalid(field, " is ", Name(spec.dtype), ", but must hold ",
                   integers ? "integers" : "real numbers");
  }
  if (spec.rank() > 1) {
    return Invalid(field, " is ", ToString(spec.shape()), ", but must be a scalar or a vector");
  }
  NumberList list;
  list.field_ = field;
  list.operand_ = operand;
  list.size_ = spec.view.size();
  list.integers_ = integers;
  TW_ASSIGN_OR_RETURN(View vector, spec.view.Reshape({list.size_}));
  list.tensor_.emplace(TensorSpec{spec.dtype, std::move(vector)}, Isa::kPortable);
  return list;
}

absl::Status NumberList::Read(absl::Span<const Operand> operands, int64_t first,
                              absl::Span<double> out) const {
  const bool repeats = size() <= 1;
  const int64_t count = repeats ? size() : std::ssize(out);
  if (repeats) first = 0;
  if (!tensor_.has_value()) {
    std::copy_n(given_.begin() + first, count, out.begin());
  } else if (count > 0) {
    const DType dtype = tensor_->dtype();
    std::array<std::byte, kChunk * sizeof(double)> stored;
    tensor_->Read(operands[operand_].data, {0, 1, first, count}, {stored.data(), sizeof(stored)});
    ConvertRow(KernelsFor(Isa::kPortable), dtype, stored.data(), DType::kFloat64,
               reinterpret_cast<std::byte*>(out.data()), count);
    for (int64_t i = 0; integers_ && i < count; ++i) {
      if (out[i] < INT32_MIN || out[i] > INT32_MAX) {
        return Invalid(field_, " holds ", out[i], ", which is outside int32");
      }
    }
  }
  if (repeats) std::ranges::fill(out, count == 0 ? 0.0 : out[0]);
  return absl::OkStatus();
}

}  // namespace tilewire
