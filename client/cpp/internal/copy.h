// Copies between tensors of any strides.
#pragma once

#include <cstdint>

#include "tilewire/client/internal/mapping.h"
#include "tilewire/client/tensor.h"

namespace tilewire::internal {

// The axes from the largest stride to the smallest, whatever their signs.
Dims AxesByStride(const Tensor& tensor);

// Whether the storage holds bytes that are not the tensor's, and so may be neither sent nor
// written.
bool HasGaps(const Tensor& tensor);

// Whether the two read the same positions of storages of the same size.
bool SameLayout(const Tensor& a, const Tensor& b);

// Whether the two storages overlap, and whether any elements do.
bool Overlap(const Tensor& a, const Tensor& b);
bool ElementsOverlap(const Tensor& a, const Tensor& b);

// The tensors have one dtype and shape. Tilings and block formats must have the same layout.
void CopyElements(const Tensor& from, const Tensor& to);

// A copy without gaps, in a block of CompactBytes. Broadcast axes stay so.
int64_t CompactBytes(const Tensor& tensor);
Tensor CopyCompactly(const Tensor& tensor, const Block& block);

}  // namespace tilewire::internal
