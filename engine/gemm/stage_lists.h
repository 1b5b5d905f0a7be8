// Checks the entries of a stage's lists, and turns them into the lists that its kernel reads.
#pragma once

#include <cstdint>

#include "tilewire/engine/gemm/number_list.h"
#include "tilewire/engine/kernels/output.h"
#include "tilewire/engine/output/stage.h"

namespace tilewire {

struct StageLists {
  // What `first` and `second` hold, and what the kernel gets of them.
  enum class Form : uint8_t {
    kScales,           // Any scales, as float32.
    kFloatRequantize,  // Scales below kMaxScale, as float32.
    kFixedScales,      // Scales below kMaxScale, as multipliers and two shifts.
    kFixedParts,       // Multipliers and exponents, as multipliers and two shifts.
    kIntegerScale,     // Multipliers and offsets, as offsets and multipliers.
  };

  // How many lists the kernel reads, and the distance in entries from the start of one list to the
  // next.
  int count() const;
  int64_t stride() const { return length + kListPadding; }
  bool reads_operands() const { return first.is_operand() || second.is_operand(); }

  // Writes count() * stride() entries at `lists`, and points `stage` at them.
  absl::Status Fill(absl::Span<const Operand> operands, int32_t* lists, KernelStage& stage) const;

  Form form = Form::kScales;
  NumberList first;
  NumberList second;
  Rounding rounding = Rounding::kFloat;
  int64_t length = 1;
};

}  // namespace tilewire
