// Arrays stored in guarded memory, in a layout that is given or drawn at random.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tilewire/engine/runtime/pack_cache.h"
#include "tilewire/engine/tensor/tensor.h"
#include "tilewire/tests/support/array.h"
#include "tilewire/tests/support/guarded_buffer.h"
#include "tilewire/tests/support/random.h"

namespace tilewire::test {

// The value of a step that the test takes for granted. An error throws, which fails the test.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// Copies share the storage and the cache.
struct Stored {
  TensorSpec spec;
  GuardedBuffer storage;
  std::shared_ptr<PackCache> packed;
};

// Row-major.
Stored Store(const Array& array);
// Through a view of the array's shape. Positions that the view skips hold kPoison. A view that pads
// or broadcasts cannot hold every value, so ask Load what it shows.
Stored Store(const Array& array, const View& view, Guard guard = Guard::kAfter);
// In a RandomView. A block format stays row-major.
Stored StoreRandomly(Random& random, const Array& array);

// The same storage through one more step.
Stored Apply(Stored tensor, const ViewStep& step);

// What a view shows, found element by element without the engine's readers. The transpose of a
// block format gives its values as float32.
Array Load(const TensorSpec& spec, const std::byte* data);
inline Array Load(const Stored& tensor) { return Load(tensor.spec, tensor.storage.data()); }

// Where an element lies in the storage, or nothing if it is padding, whose value goes to `fill`.
std::optional<int64_t> Locate(const View& view, DimSpan index, Scalar* fill = nullptr);

// A view of any kind: permuted, gapped, flipped, broadcast, padded with 0 or 1, reshaped or tiled.
View RandomView(Random& random, DimSpan shape);
// Any layout that a result of this shape may have.
ResultLayout RandomLayout(Random& random, DimSpan shape);

// For failure messages.
std::string Describe(const TensorSpec& spec);

}  // namespace tilewire::test
