#include "tilewire/engine/gemm/stage_lists.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "tilewire/engine/output/multiplier.h"

namespace tilewire {
namespace {

absl::Status CheckScale(double scale, double limit) {
  if (scale >= 0 && scale < limit) return absl::OkStatus();
  if (scale >= 0 && std::isfinite(scale)) return Invalid("scale ", scale, " must be below ", limit);
  return Invalid("scale ", scale, " must be finite and not negative");
}

// Writes the entry of each of the kernel's lists at one index.
class EntryWriter {
 public:
  EntryWriter(const StageLists& lists, int32_t* out) : lists_(lists), out_(out) {}

  absl::Status operator()(int64_t index, double first, double second) const {
    switch (lists_.form) {
      case StageLists::Form::kScales:
        return WriteFloat(index, first, std::numeric_limits<float>::max());
      case StageLists::Form::kFloatRequantize:
        return WriteFloat(index, first, kMaxScale);
      case StageLists::Form::kFixedScales:
        TW_RETURN_IF_ERROR(CheckScale(first, kMaxScale));
        WriteFixed(index, ToFixedPoint(first));
        break;
      case StageLists::Form::kFixedParts:
        if (first < 0) return Invalid("multiplier ", static_cast<int32_t>(first), " is negative");
        if (second < -31 || second > 30) {
          return Invalid("exponent ", static_cast<int32_t>(second), " is outside -31 to 30");
        }
        WriteFixed(index, {static_cast<int32_t>(first), static_cast<int32_t>(second)});
        break;
      case StageLists::Form::kIntegerScale:
        At(0, index) = static_cast<int32_t>(second);
        At(1, index) = static_cast<int32_t>(first);
        break;
    }
    return absl::OkStatus();
  }

 private:
  int32_t& At(int list, int64_t index) const { return out_[list * lists_.stride() + index]; }

  absl::Status WriteFloat(int64_t index, double scale, double limit) const {
    TW_RETURN_IF_ERROR(CheckScale(scale, limit));
    At(0, index) = std::bit_cast<int32_t>(static_cast<float>(scale));
    return absl::OkStatus();
  }

  // The two roundings differ only in whether a negative exponent gets a shift of its own.
  void WriteFixed(int64_t index, FixedPointScale scale) const {
    const int32_t second = lists_.rounding == Rounding::kDouble ? std::max(-scale.exponent, 0) : 0;
    At(0, index) = scale.multiplier;
    At(1, index) = 31 - scale.exponent - second;
    At(2, index) = second;
  }

  const StageLists& lists_;
  int32_t* out_;
};

}  // namespace

int StageLists::count() const {
  if (form == Form::kIntegerScale) return 2;
  return form == Form::kFixedScales || form == Form::kFixedParts ? 3 : 1;
}

absl::Status StageLists::Fill(absl::Span<const Operand> operands, int32_t* lists,
                              KernelStage& stage) const {
  TW_RETURN_IF_ERROR(ForEachEntry(first, second, length, operands, EntryWriter(*this, lists)));
  for (int i = 0; i < count(); ++i) {
    int32_t* const list = lists + i * stride();
    std::fill_n(list + length, kListPadding, length == 0 ? 0 : list[length - 1]);
    stage.lists[i] = list;
  }
  return absl::OkStatus();
}

}  // namespace tilewire
