// Turns a kernel's sum of ab into the sum of (a - za)(b - zb):
//
//   sum(ab) - zb * sum(a) - za * (sum(b) - depth * zb)
//
// In wrapping 32-bit arithmetic this is exact whenever the true sum fits.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tilewire/engine/gemm/number_list.h"
#include "tilewire/engine/kernels/gemm.h"

namespace tilewire {

// An integer that holds any sum of products, whatever the zero points.
__extension__ using WideInt = __int128;

// The zero points of one operand: one for all its lines (rows of a, columns of b), or one for each.
class ZeroPoints {
 public:
  ZeroPoints() = default;
  // Refuses a list of the wrong length, and zero points for floats. `field` names it in errors.
  static absl::StatusOr<ZeroPoints> Make(const char* field, absl::Span<const int32_t> given,
                                         DType dtype, int64_t lines);
  // Makes zero points from a list that may be an operand, whose entries must then be from -128 to
  // 255.
  static absl::StatusOr<ZeroPoints> Make(const char* field, const std::vector<int32_t>& given,
                                         std::optional<int> operand,
                                         absl::Span<const TensorSpec> operands, DType dtype,
                                         int64_t lines);

  // Whether an operand holds the zero points. If it does, only what Bind returns may be indexed.
  bool is_operand() const { return list_ != nullptr; }
  // The number of int32 entries of scratch that Bind needs.
  int64_t bound_entries() const { return is_operand() ? count_ : 0; }
  absl::StatusOr<ZeroPoints> Bind(absl::Span<const Operand> operands, int32_t* scratch) const;

  // Shifts the zero points to match an operand that packing has XORed with `flip`.
  void Flip(uint8_t flip);

  bool uniform() const { return count_ <= 1; }
  bool zero() const { return !is_operand() && uniform() && (*this)[0] == 0; }
  int64_t operator[](int64_t line) const {
    const int32_t* const values = is_operand() ? bound_ : values_.data();
    return shift_ + (count_ == 0 ? 0 : values[uniform() ? 0 : line]);
  }
  // The furthest that a value can lie from its zero point.
  int64_t reach() const { return reach_; }
  // Identifies the zero points in the keys of packed forms that depend on them.
  std::string Fingerprint() const;

 private:
  std::vector<int32_t> values_;
  std::shared_ptr<const NumberList> list_;
  const int32_t* bound_ = nullptr;
  const char* field_ = "";
  int64_t count_ = 0;
  DType dtype_ = DType::kUInt8;
  int64_t shift_ = 0;
  int64_t reach_ = 0;
};

// How far from zero a sum of this depth can lie.
int64_t SumBound(const ZeroPoints& left, const ZeroPoints& right, int64_t depth);

// The sums that packing took of a block's rows of a and columns of b.
struct OperandSums {
  const int32_t* rows;
  const int32_t* columns;
  int64_t depth;
};

// The number of int32 entries of scratch that SetCorrections needs.
constexpr int64_t CorrectionEntries(int64_t rows, int64_t columns) {
  return 2 * (rows + columns + kListPadding);
}

// Fills in output.corrections for a block of `rows` x `columns`.
void SetCorrections(const ZeroPoints& left, const ZeroPoints& right, const OperandSums& sums,
                    int64_t rows, int64_t columns, int32_t* scratch, BlockOutput& output);

}  // namespace tilewire
