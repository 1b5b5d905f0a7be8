#include "tilewire/engine/ops/indexing/byte_table.h"

#include <memory>

#include "tilewire/engine/ops/common/cell_io.h"

namespace tilewire {
namespace {

constexpr int64_t kEntries = 256;

class ByteTableOperator final : public CellOperator {
 public:
  // The indices and `y` are permuted to the order of the result's memory.
  ByteTableOperator(const TensorSpec& table, const TensorSpec& indices, const TensorSpec& y,
                    const ResultSpec& result, const Cpu& cpu)
      : CellOperator("table", {&result, 1}, 0),
        kernels_(&KernelsFor(cpu.isa).elements),
        grid_(y.shape(), kCellElements, &indices.view),
        table_(table, table.dtype, kEntries, cpu.isa, scratch_layout()),
        indices_(indices, indices.dtype, grid_.capacity(), cpu.isa, scratch_layout()),
        y_(y, y.dtype, grid_.capacity(), cpu.isa, scratch_layout()) {
    Schedule(grid_.cells(), y.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      // A negative index counts from the end, which is where its bits point anyway.
      kernels_->look_up(table_.Read(run.operands[0].data, {{0}, {kEntries}}, scratch),
                        indices_.Read(run.operands[1].data, cell, scratch),
                        y_.Target(run.results[0], cell, scratch), cell.count());
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  const ElementKernels* kernels_;
  Grid grid_;
  CellIo table_;
  CellIo indices_;
  CellIo y_;
};

}  // namespace

bool IsByteTable(Specs operands) {
  return operands.size() == 2 && IsByteInteger(operands[0].dtype) &&
         operands[0].shape() == Dims{kEntries} && IsByteInteger(operands[1].dtype);
}

OperatorOr PlanByteTable(Specs operands, const ResultSpec& result, const Cpu& cpu) {
  const Dims order = MemoryOrder(result.tensor.view);
  return std::make_unique<ByteTableOperator>(operands[0], Permuted(operands[1], order),
                                             Permuted(result.tensor, order), result, cpu);
}

}  // namespace tilewire
