// A whole right operand in panels: the packed form that a resident tensor keeps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "tilewire/engine/pack/panel_source.h"
#include "tilewire/engine/runtime/context.h"
#include "tilewire/engine/runtime/operand.h"

namespace tilewire {

// A packed form during one run. `data` is null if there is none.
struct PackedForm {
  const std::byte* data = nullptr;
  std::shared_ptr<const Buffer> keeper;
};

// Returns the form `key` from the operand's cache, if it has one with room, or else built in
// `fallback`, if that is not null.
absl::StatusOr<PackedForm> ObtainForm(const Operand& operand, const std::string& key, int64_t bytes,
                                      std::byte* fallback, PackCache::Builder build);

// Each worker's scratch, `stride` bytes after the last one's.
struct WorkerScratch {
  std::byte* data;
  int64_t stride;
  int workers;

  std::byte* operator[](int worker) const { return data + worker * stride; }
};

// The layout is [batch][depth block][panel], in the order of reading. For integers, the sums of
// each depth block's columns follow.
class PackedRight {
 public:
  // `spec` is [batch..., columns, depth].
  PackedRight(const TensorSpec& spec, const GemmKernel& kernel, int64_t block_depth, Isa isa);

  const PanelSource& source() const { return source_; }
  int64_t bytes() const { return bytes_; }
  // The cache key, which differs between any two forms of one tensor. Empty unless the operand is
  // resident.
  const std::string& key() const { return key_; }

  // Each worker needs source().StagingBytes(block_depth) of scratch.
  absl::Status Build(const std::byte* storage, std::byte* packed, const Context& context,
                     const WorkerScratch& scratch) const;
  // The inverse, for a source that is reversible.
  void Unpack(const std::byte* packed, std::byte* storage) const;

  // The panels and the sums from `column` on, in the depth block that begins at `depth`.
  Panels PanelsAt(const std::byte* packed, int64_t batch, int64_t depth, int64_t column,
                  int64_t columns) const;
  const int32_t* SumsAt(const std::byte* packed, int64_t batch, int64_t depth,
                        int64_t column) const;
  // Whether PanelSource::Pack found all of the packed form tame.
  static bool IsTame(const std::byte* packed) { return *packed != std::byte{0}; }

 private:
  int64_t PanelOffset(int64_t batch, int64_t depth, int64_t column) const;
  int64_t SumOffset(int64_t batch, int64_t depth, int64_t column) const;

  PanelSource source_;
  const GemmKernel* kernel_;
  int64_t batches_;
  int64_t columns_;
  int64_t depth_;
  int64_t block_depth_;
  int64_t blocks_;
  int64_t panels_;
  int64_t batch_bytes_;
  int64_t sums_offset_;
  int64_t bytes_;
  std::string key_;
};

}  // namespace tilewire
