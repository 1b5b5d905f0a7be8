// Writes blocks of a product's right operand, from any view, in a kernel's panel format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tilewire/engine/kernels/kernels.h"
#include "tilewire/engine/pack/matrix.h"

namespace tilewire {

// The operand is given transposed, as [..., columns, depth]. So in a Block here, the rows are the
// product's columns and the columns are its depth.
class PanelSource {
 public:
  PanelSource(const TensorSpec& spec, const GemmKernel& kernel, Isa isa);

  // The distance between packed panels of this depth.
  int64_t PanelBytes(int64_t depth) const;
  int64_t StagingBytes(int64_t depth) const;

  // Integer panels are made signed, and their columns' sums go to `sums`, a whole panel's at a
  // time. Returns whether the panels are tame, which opens a faster way to GemmKernel::prepare:
  // integers whose pairs cannot saturate, or resident floats that are all finite.
  bool Pack(const std::byte* storage, const Block& block, std::byte* panels, int32_t* sums,
            std::byte* staging) const;

  // Whether the panels hold each byte of the storage unchanged, so that Unpack can write it again.
  bool reversible() const { return reversible_; }
  void Unpack(const std::byte* panels, const Block& block, std::byte* storage) const;

  // Whether the kernel can read whole panels straight from the storage, as InPlace gives them.
  bool readable_in_place() const;
  Panels InPlace(const std::byte* storage, const Block& block) const;

 private:
  void PackAcross(const std::byte* storage, const Block& block, MutableRows panels,
                  std::byte* staging) const;
  void PackTransposing(const std::byte* storage, const Block& block, std::byte* panel,
                       std::byte* staging) const;

  const Kernels* kernels_;
  const GemmKernel* kernel_;
  std::optional<Matrix> matrix_;  // Block formats have no Matrix, as they are always row-major.
  int64_t block_offset_ = 0;
  int64_t block_row_bytes_ = 0;
  uint8_t flip_;
  bool resident_;
  bool reversible_;
};

}  // namespace tilewire
