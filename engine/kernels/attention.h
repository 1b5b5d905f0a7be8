// The kernels of attention, which takes a block of queries through the keys, a block at a time.
//
// Each query has a lane of its own. So a sum over the keys runs in their order on every instruction
// set, with no step across lanes, and keys and values are broadcast from wherever they lie.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilewire {

// The running maximum is updated after this many keys. Strict results depend on this number, so it
// is the same on every machine and must never change.
inline constexpr int64_t kAttentionKeys = 64;
// The most queries in a block, and the length of each line of AttentionState.
inline constexpr int64_t kAttentionQueries = 64;

// What is known of a block of queries so far. Each array is made of lines with an entry for each
// query.
struct AttentionState {
  int64_t count;
  int64_t depth;
  int64_t value_depth;
  float* queries;  // A line for each step of the depth.
  float* scores;   // A line for each key of the current block.
  float* sums;     // The weighted sums of the values: a line for each step of their depth.
  float* peak;     // The largest score.
  float* total;    // The sum of the weights, which are exp(score - peak).
  float* decay;    // What the current block's peak makes of the earlier weights.
};

// Floats in any order. The strides are in elements.
struct StridedFloats {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

// A dense [keys][queries] array, or a [keys] array that holds for every query. It may be null.
struct ScoreTerm {
  const std::byte* data;
  bool per_query;
};

struct KeyBlock {
  int64_t count;
  StridedFloats keys;    // [count][depth]
  StridedFloats values;  // [count][value depth]
  float scale;
  float softcap;
  ScoreTerm mask;  // bool
  float mask_value;
  ScoreTerm bias;  // float32
  // Query i of the block sees the block's keys up to i + horizon.
  int64_t horizon;
  // Whether a value that is not finite must be kept out of the sums where its weight is 0. That is
  // slower, and changes nothing else.
  bool guards_values;
};

struct AttentionKernels {
  // Starts the state, from dense [depth][count] queries.
  void (*start)(const float* queries, const AttentionState& state);
  void (*attend)(const KeyBlock& block, const AttentionState& state);
  // Writes the dense [value depth][count] results, which are `unattended` for a query whose every
  // score was minus infinity. Returns whether all the others are finite.
  bool (*finish)(const AttentionState& state, float unattended, float* out);
};

}  // namespace tilewire
