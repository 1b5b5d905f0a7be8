// Copies the elements that a lookup finds.
#include "tilewire/engine/ops/indexing/indexing.h"

#include <bit>
#include <cstring>
#include <memory>

#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/common/sequence.h"
#include "tilewire/engine/ops/indexing/byte_table.h"
#include "tilewire/engine/ops/indexing/lookup.h"
#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

template <size_t kBytes>
void CopyRun(const std::byte* x, const Lookup::Run& run, std::byte* y) {
  constexpr auto kSize = static_cast<int64_t>(kBytes);
  y += run.first * kSize;
  if (run.offsets == nullptr && run.stride == 1) {
    std::memcpy(y, x + run.offset * kSize, run.count * kSize);
    return;
  }
  for (int64_t i = 0; i < run.count; ++i)
    std::memcpy(y + i * kSize, x + run.OffsetOf(i) * kSize, kBytes);
}

class GatherOperator final : public CellOperator {
 public:
  GatherOperator(const Picking& picking, Specs operands, const ResultSpec& result, const Cpu& cpu)
      : CellOperator("gather", {&result, 1}, 0),
        lookup_(picking, operands[0].view, operands[1], cpu.isa, shared_layout(), scratch_layout()),
        grid_(result.tensor.shape(), kCellElements),
        y_(result.tensor, result.tensor.dtype, grid_.capacity(), cpu.isa, scratch_layout()),
        copy_(kCopies[std::countr_zero<uint64_t>(SizeOf(result.tensor.dtype))]) {
    Schedule(grid_.cells(), result.tensor.view.size(), cpu);
  }

 private:
  using Copy = void (*)(const std::byte* x, const Lookup::Run& run, std::byte* y);
  static constexpr Copy kCopies[] = {CopyRun<1>, CopyRun<2>, CopyRun<4>, CopyRun<8>};

  absl::Status Compute(const Arguments& run) const override {
    std::byte* const shared = run.context->scratch.data();
    TW_RETURN_IF_ERROR(ForEach(run, lookup_.tuple_pieces(), [&](int64_t piece, std::byte* scratch) {
      return lookup_.Resolve(piece, run.operands[1].data, shared, scratch);
    }));
    return ForEach(run, grid_.cells(), [&](int64_t piece, std::byte* scratch) {
      const Cell cell = grid_[piece];
      std::byte* const y = y_.Target(run.results[0], cell, scratch);
      lookup_.ForEachRun(
          cell, shared, [&](const Lookup::Run& picked) { copy_(run.operands[0].data, picked, y); });
      y_.Commit(run.results[0], cell, scratch);
      return absl::OkStatus();
    });
  }

  Lookup lookup_;
  Grid grid_;
  CellIo y_;
  Copy copy_;
};

using Pick = absl::StatusOr<Picking> (*)(DimSpan x, DimSpan indices, int number);

bool LooksUpBytes(Pick pick, Specs operands) {
  return pick == Picking::Slices && IsByteTable(operands);
}

OperatorOr PlanGather(Specs operands, Pick pick, int number, const ResultLayout& layout,
                      const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x", "indices"}));
  TW_RETURN_IF_ERROR(CheckIndexing(operands));
  TW_ASSIGN_OR_RETURN(const Picking picking,
                      pick(operands[0].shape(), operands[1].shape(), number));
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(operands[0].dtype, picking.shape(), layout));
  if (LooksUpBytes(pick, operands)) return PlanByteTable(operands, result, cpu);
  const auto plan = [&](Specs strided) -> OperatorOr {
    return std::make_unique<GatherOperator>(picking, strided, result, cpu);
  };
  if (operands[0].view.is_strided()) return plan(operands);

  Sequence sequence;
  TW_ASSIGN_OR_RETURN(const Sequence::Tensor copy, sequence.Add({{operands[0], 0}}, [&](Specs x) {
    return PlanMaterialize(x, RowMajorLayout{}, cpu);
  }));
  return sequence.Finish("gather", {copy, {operands[1], 1}}, plan);
}

bool TraceRows(const Picking& picking, RowTracer& rows) {
  const auto [length, of_x, of_indices] = picking.axes[rows.axis()];
  if (of_indices != Picking::kNone) rows.Along(1, of_indices);
  return of_x == Picking::kNone || (rows.ShapeOf(0)[of_x] == length && rows.Along(0, of_x));
}

// Each gather has one integer option, which kPick takes.
template <typename Options, int Options::* kOption, Pick kPick>
constexpr OpDefinition<Options> DefineGather(OpName name, Fields (*fields)(Options&)) {
  return {
      .name = name,
      .fields = fields,
      .plan = [](Specs operands, const Options& op, const ResultLayout& layout,
                 const Cpu& cpu) { return PlanGather(operands, kPick, op.*kOption, layout, cpu); },
      .trace_rows =
          [](const Options& op, RowTracer& rows) {
            return TraceRows(*kPick(rows.ShapeOf(0), rows.ShapeOf(1), op.*kOption), rows);
          },
      .preferred_layout =
          [](const Options&, Specs operands) {
            return LooksUpBytes(kPick, operands) ? OrderedLike(operands[1]) : ResultLayout();
          },
  };
}

}  // namespace

constinit const OpDefinition<GatherOptions> GatherOptions::kDefinition =
    DefineGather<GatherOptions, &GatherOptions::axis, Picking::Slices>(
        {"gather", "The slices of x at `indices` along an axis, as `numpy.take` gives them."},
        [](GatherOptions& op) -> Fields { return {{"x"}, {"indices"}, {"axis", &op.axis}}; });

constinit const OpDefinition<GatherElementsOptions> GatherElementsOptions::kDefinition =
    DefineGather<GatherElementsOptions, &GatherElementsOptions::axis, Picking::Elements>(
        {"gather_elements",
         "For each of `indices`, the element of x at the same place, but at that index on `axis`."},
        [](GatherElementsOptions& op) -> Fields {
          return {{"x"}, {"indices"}, {"axis", &op.axis}};
        });

constinit const OpDefinition<GatherNdOptions> GatherNdOptions::kDefinition =
    DefineGather<GatherNdOptions, &GatherNdOptions::batch_axes, Picking::Tuples>(
        {"gather_nd",
         "The slices of x at the tuples along the last axis of `indices`. Both tensors start with "
         "the batch axes."},
        [](GatherNdOptions& op) -> Fields {
          return {{"x"}, {"indices"}, {"batch_axes", &op.batch_axes}};
        });

}  // namespace tilewire
