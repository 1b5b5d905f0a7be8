#include "tilewire/engine/gemm/packed_right.h"

#include <algorithm>
#include <atomic>

#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The header holds the flag that IsTame reads.
constexpr int64_t kHeaderBytes = kAlignment;
constexpr int64_t kColumnsInAPiece = 256;

}  // namespace

absl::StatusOr<PackedForm> ObtainForm(const Operand& operand, const std::string& key, int64_t bytes,
                                      std::byte* fallback, PackCache::Builder build) {
  if (operand.packed != nullptr && !key.empty()) {
    TW_ASSIGN_OR_RETURN(auto kept, operand.packed->GetOrBuild(key, bytes, build));
    if (kept != nullptr) return PackedForm{kept->data(), kept};
  }
  if (fallback != nullptr) TW_RETURN_IF_ERROR(build(fallback));
  return PackedForm{fallback};
}

PackedRight::PackedRight(const TensorSpec& spec, const GemmKernel& kernel, int64_t block_depth,
                         Isa isa)
    : source_(spec, kernel, isa),
      kernel_(&kernel),
      batches_(ElementCount(DimSpan(spec.shape()).first(spec.rank() - 2))),
      columns_(spec.shape()[spec.rank() - 2]),
      depth_(spec.shape().back()),
      block_depth_(block_depth),
      blocks_(std::max<int64_t>(CeilDiv(depth_, block_depth), 1)),
      panels_(CeilDiv(columns_, kernel.tile_columns)),
      batch_bytes_(panels_ * ((blocks_ - 1) * source_.PanelBytes(block_depth) +
                              source_.PanelBytes(depth_ - (blocks_ - 1) * block_depth))) {
  ScratchLayout layout;
  layout.Add(kHeaderBytes);
  layout.Add(batch_bytes_, batches_);
  const int64_t sums = kernel.sums == DType::kInt32 ? blocks_ * panels_ * kernel.tile_columns : 0;
  sums_offset_ = layout.Add(sums * int64_t{sizeof(int32_t)}, batches_);
  bytes_ = layout.bytes();
  if (spec.resident) {
    key_ = absl::StrCat("panels/", Name(kernel.right), "/", kernel.tile_columns, "/",
                        kernel.step_depth, "/", block_depth, "/", spec.view.Fingerprint());
  }
}

int64_t PackedRight::PanelOffset(int64_t batch, int64_t depth, int64_t column) const {
  return kHeaderBytes + batch * batch_bytes_ +
         depth / block_depth_ * panels_ * source_.PanelBytes(block_depth_) +
         column / kernel_->tile_columns *
             source_.PanelBytes(std::min(block_depth_, depth_ - depth));
}

int64_t PackedRight::SumOffset(int64_t batch, int64_t depth, int64_t column) const {
  if (kernel_->sums != DType::kInt32) return 0;
  const int64_t block = batch * blocks_ + depth / block_depth_;
  return sums_offset_ +
         (block * panels_ * kernel_->tile_columns + column) * int64_t{sizeof(int32_t)};
}

Panels PackedRight::PanelsAt(const std::byte* packed, int64_t batch, int64_t depth, int64_t column,
                             int64_t columns) const {
  return {packed + PanelOffset(batch, depth, column), columns, kernel_->panel_step_bytes,
          source_.PanelBytes(std::min(block_depth_, depth_ - depth))};
}

const int32_t* PackedRight::SumsAt(const std::byte* packed, int64_t batch, int64_t depth,
                                   int64_t column) const {
  return reinterpret_cast<const int32_t*>(packed + SumOffset(batch, depth, column));
}

absl::Status PackedRight::Build(const std::byte* storage, std::byte* packed, const Context& context,
                                const WorkerScratch& scratch) const {
  const int64_t across = CeilDiv(columns_, kColumnsInAPiece);
  std::atomic<bool> tame = true;
  const auto pack = [&](int64_t piece, int worker) {
    const int64_t batch = piece / across / blocks_;
    const int64_t depth = piece / across % blocks_ * block_depth_;
    const int64_t column = piece % across * kColumnsInAPiece;
    const Block block{batch * columns_ + column, std::min(kColumnsInAPiece, columns_ - column),
                      depth, std::min(block_depth_, depth_ - depth)};
    auto* sums = reinterpret_cast<int32_t*>(packed + SumOffset(batch, depth, column));
    if (!source_.Pack(storage, block, packed + PanelOffset(batch, depth, column), sums,
                      scratch[worker])) {
      tame = false;
    }
    return absl::OkStatus();
  };
  // Strict calls share the form, so converting to it must keep denormals.
  TW_RETURN_IF_ERROR(
      ParallelFor(context, batches_ * blocks_ * across, scratch.workers, Math::kStrict, pack));
  *packed = tame ? std::byte{1} : std::byte{0};
  return absl::OkStatus();
}

void PackedRight::Unpack(const std::byte* packed, std::byte* storage) const {
  for (int64_t batch = 0; batch < batches_; ++batch) {
    for (int64_t depth = 0; depth < depth_; depth += block_depth_) {
      source_.Unpack(packed + PanelOffset(batch, depth, 0),
                     {batch * columns_, columns_, depth, std::min(block_depth_, depth_ - depth)},
                     storage);
    }
  }
}

}  // namespace tilewire
