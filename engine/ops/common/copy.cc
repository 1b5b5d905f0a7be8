#include "tilewire/engine/ops/copy.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/grid.h"
#include "tilewire/engine/pack/view_copy.h"

namespace tilewire {
namespace {

constexpr int64_t kCellBytes = int64_t{1} << 17;

class CopyOperator final : public CellOperator {
 public:
  CopyOperator(const char* algorithm, absl::Span<const TensorSpec> sources, int axis,
               const ResultSpec& result, const TensorSpec& target, const Cpu& cpu)
      : CellOperator(algorithm, {&result, 1}, 0),
        order_(MemoryOrder(target.view)),
        target_(Permuted(target, order_)),
        writer_(target_, cpu.isa),
        axis_(std::ranges::find(order_, axis) - order_.begin()) {
    parts_.reserve(sources.size());
    int64_t start = 0;
    int64_t staged = 0;
    for (const TensorSpec& given : sources) {
      const TensorSpec source = Permuted(given, order_);
      const Grid grid(source.shape(), kCellBytes / SizeOf(source.dtype), &source.view);
      parts_.push_back({source.view, ViewCopier(source, cpu.isa), grid, pieces_, start});
      pieces_ += grid.cells();
      if (sources.size() > 1) start += source.shape()[axis_];
      if (!source.view.is_strided() && !target_.view.is_strided()) {
        staged = std::max(staged, grid.capacity());
      }
    }
    scratch_layout().Add(BytesOf(target_.dtype, staged));
    Schedule(pieces_, target_.view.size(), cpu);
  }

 private:
  struct Part {
    View view;
    ViewCopier reader;
    Grid grid;
    int64_t first_piece;
    int64_t start;  // Where the part starts on the result's `axis_`.
  };

  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, pieces_, [&](int64_t piece, std::byte* scratch) {
      const auto part = std::ranges::upper_bound(parts_, piece, {}, &Part::first_piece) - 1;
      CopyCell(*part, part->grid[piece - part->first_piece],
               run.operands[part - parts_.begin()].data, run.results[0], scratch);
      return absl::OkStatus();
    });
  }

  void CopyCell(const Part& part, const Cell& cell, const std::byte* source, std::byte* result,
                std::byte* scratch) const {
    const int64_t size = SizeOf(target_.dtype);
    Cell placed = cell;
    if (part.start > 0) placed.begin[axis_] += part.start;
    if (target_.view.is_strided()) {
      part.reader.Read(source, cell.box(), result + OffsetOf(target_.view, placed) * size,
                       target_.view.strides());
    } else if (part.view.is_strided()) {
      writer_.Write(result, placed.box(), source + OffsetOf(part.view, cell) * size,
                    part.view.strides());
    } else {
      const Dims dense = RowMajorStrides(cell.size);
      part.reader.Read(source, cell.box(), scratch, dense);
      writer_.Write(result, placed.box(), scratch, dense);
    }
  }

  // Every view is permuted to the order of the result's memory.
  Dims order_;
  TensorSpec target_;
  ViewCopier writer_;
  int64_t axis_;
  std::vector<Part> parts_;
  int64_t pieces_ = 0;
};

}  // namespace

OperatorOr PlanCopy(const char* algorithm, absl::Span<const TensorSpec> sources, int axis,
                    const ResultSpec& result, const TensorSpec& target, const Cpu& cpu) {
  return std::make_unique<CopyOperator>(algorithm, sources, axis, result, target, cpu);
}

}  // namespace tilewire
