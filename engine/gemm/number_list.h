// A list of numbers, such as scales, that an op is given in its options or as an operand.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <vector>

#include "tilewire/engine/pack/matrix.h"
#include "tilewire/engine/runtime/operand.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {

class NumberList {
 public:
  NumberList() = default;
  explicit NumberList(std::vector<double> given) : given_(std::move(given)) {}

  // T is double or int32_t. `field` names the list in errors.
  template <typename T>
  static absl::StatusOr<NumberList> Make(const char* field, const std::vector<T>& given,
                                         std::optional<int> operand,
                                         absl::Span<const TensorSpec> operands) {
    if (!operand.has_value()) return NumberList({given.begin(), given.end()});
    if (!given.empty()) return Invalid(field, " is given both as a list and as a tensor");
    return OfOperand(field, *operand, operands, std::is_integral_v<T>);
  }

  // Whether an operand holds the list, whose entries are then known only in a run.
  bool is_operand() const { return tensor_.has_value(); }
  bool is_given() const { return is_operand() || !given_.empty(); }
  int64_t size() const { return is_operand() ? size_ : static_cast<int64_t>(given_.size()); }

  // Reads the entries from `first` on. A list of one entry repeats it, and an empty one reads as
  // zeros. Fails if an operand that stands for int32 holds something larger.
  absl::Status Read(absl::Span<const Operand> operands, int64_t first,
                    absl::Span<double> out) const;

  // The most entries in one read.
  static constexpr int64_t kChunk = 256;

 private:
  static absl::StatusOr<NumberList> OfOperand(const char* field, int operand,
                                              absl::Span<const TensorSpec> operands, bool integers);

  std::vector<double> given_;
  std::optional<Matrix> tensor_;
  const char* field_ = "";
  int operand_ = 0;
  int64_t size_ = 0;
  bool integers_ = false;
};

// Calls visit(index, entry of a, entry of b), which returns a status, for `count` entries.
template <typename Visit>
absl::Status ForEachEntry(const NumberList& a, const NumberList& b, int64_t count,
                          absl::Span<const Operand> operands, Visit visit) {
  std::array<double, NumberList::kChunk> of_a;
  std::array<double, NumberList::kChunk> of_b;
  for (int64_t first = 0; first < count; first += NumberList::kChunk) {
    const int64_t length = std::min(count - first, NumberList::kChunk);
    TW_RETURN_IF_ERROR(a.Read(operands, first, absl::MakeSpan(of_a).first(length)));
    TW_RETURN_IF_ERROR(b.Read(operands, first, absl::MakeSpan(of_b).first(length)));
    for (int64_t i = 0; i < length; ++i) TW_RETURN_IF_ERROR(visit(first + i, of_a[i], of_b[i]));
  }
  return absl::OkStatus();
}

}  // namespace tilewire
