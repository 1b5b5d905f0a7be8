#include "tilewire/engine/ops/common/elementwise.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// The operand that cells should suit besides the result: one that lies across the result's order.
const View* Crosswise(absl::Span<const TensorSpec> operands) {
  const auto* found = std::ranges::find_if(operands, [](const TensorSpec& spec) {
    return !Broadcasts(spec.view) && !std::ranges::is_sorted(MemoryOrder(spec.view));
  });
  return found == operands.end() ? nullptr : &found->view;
}

// Such an operand is quicker to read where it lies, a row at a time, than to spread out.
bool RepeatsLongRows(const TensorSpec& spec) {
  constexpr int64_t kLongRow = 64;
  const View& view = spec.view;
  return view.is_strided() && Broadcasts(view) && view.strides().back() == 1 &&
         view.shape().back() >= kLongRow;
}

class ElementwiseOperator final : public CellOperator {
 public:
  // The operands and `y` have the result's shape, permuted to the order of its memory.
  ElementwiseOperator(Elementwise elementwise, absl::Span<const TensorSpec> operands,
                      const TensorSpec& y, const ResultSpec& result, const Cpu& cpu)
      : CellOperator(elementwise.algorithm, {&result, 1}, y.view.size()),
        kernel_(std::move(elementwise.kernel)),
        writes_(elementwise.writes),
        in_rows_(std::ranges::any_of(operands, RepeatsLongRows)),
        grid_(y.shape(), kCellElements, Crosswise(operands)),
        y_(y, elementwise.writes, grid_.capacity(), cpu.isa, scratch_layout()) {
    operands_.reserve(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      operands_.emplace_back(operands[i], elementwise.reads[i], grid_.capacity(), cpu.isa,
                             scratch_layout());
    }
    Schedule(grid_.cells(), y.view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      TW_RETURN_IF_ERROR(in_rows_ ? ComputeRows(run, cell, y, scratch)
                                  : ComputeWhole(run, cell, y, scratch));
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  absl::Status ComputeWhole(const Arguments& run, const Cell& cell, std::byte* y,
                            std::byte* scratch) const {
    std::array<const std::byte*, Elementwise::kMaxOperands> arrays = {};
    for (size_t i = 0; i < operands_.size(); ++i) {
      arrays[i] = operands_[i].Read(run.operands[i].data, cell, scratch);
    }
    return kernel_(arrays.data(), y, cell.count());
  }

  absl::Status ComputeRows(const Arguments& run, const Cell& cell, std::byte* y,
                           std::byte* scratch) const {
    std::array<const std::byte*, Elementwise::kMaxOperands> arrays = {};
    std::array<int64_t, Elementwise::kMaxOperands> strides = {};
    for (size_t i = 0; i < operands_.size(); ++i) {
      const ConstRows rows =
          operands_[i].ReadRows(run.operands[i].data, cell, cell.size.size() - 1, scratch);
      arrays[i] = rows.data;
      strides[i] = rows.stride;
    }
    const int64_t length = cell.size.back();
    for (int64_t left = cell.count(); left > 0; left -= length, y += BytesOf(writes_, length)) {
      TW_RETURN_IF_ERROR(kernel_(arrays.data(), y, length));
      for (size_t i = 0; i < operands_.size(); ++i) arrays[i] += strides[i];
    }
    return absl::OkStatus();
  }

  Elementwise::Kernel kernel_;
  DType writes_;
  bool in_rows_;
  Grid grid_;
  CellIo y_;
  std::vector<CellIo> operands_;
};

}  // namespace

OperatorOr PlanElementwise(absl::Span<const TensorSpec> operands, absl::string_view names,
                           Elementwise elementwise, const ResultLayout& layout, const Cpu& cpu) {
  Dims shape = operands[0].shape();
  for (const TensorSpec& operand : operands.subspan(1)) {
    TW_ASSIGN_OR_RETURN(shape, Annotate(BroadcastShapes(shape, operand.shape()), names));
  }
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(elementwise.dtype, shape, layout));
  const Dims order = MemoryOrder(result.tensor.view);
  absl::InlinedVector<TensorSpec, Elementwise::kMaxOperands> sorted;
  for (const TensorSpec& operand : operands) {
    TW_ASSIGN_OR_RETURN(View view, operand.view.Expand(shape));
    sorted.push_back(Permuted({operand.dtype, std::move(view)}, order));
  }
  return std::make_unique<ElementwiseOperator>(std::move(elementwise), sorted,
                                               Permuted(result.tensor, order), result, cpu);
}

}  // namespace tilewire
