// What code that moves stages about needs to know of each: its name, its tensors and its axis.
#pragma once

#include <optional>

#include "absl/container/inlined_vector.h"
#include "tilewire/engine/output/stage.h"

namespace tilewire {

// Returns the stage's name: "bias", "requantize" and so on.
const char* Name(const Stage& stage);

// A tensor that a stage reads: what it is called, and where the stage keeps its position.
template <typename Position>
struct StageTensor {
  const char* name;
  Position* position;
};

absl::InlinedVector<StageTensor<int>, 3> TensorsOf(Stage& stage);
absl::InlinedVector<StageTensor<const int>, 3> TensorsOf(const Stage& stage);

// Whether the stage's tensors are broadcast to the result's shape, rather than being lists.
bool BroadcastsTensors(const Stage& stage);

// Whether the stage itself holds a list of more than one entry.
bool HoldsLongList(const Stage& stage);

// The `axis` of a stage whose effect may differ from one index of that axis to the next, or null.
const std::optional<int>* AxisOf(const Stage& stage);
std::optional<int>* AxisOf(Stage& stage);

}  // namespace tilewire
