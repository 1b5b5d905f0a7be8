// Writes updates to the elements that a lookup finds.
#include "tilewire/engine/ops/indexing/indexing.h"

#include <cstring>
#include <memory>
#include <utility>

#include "tilewire/engine/kernels/pairwise_functions.h"
#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/ops/indexing/lookup.h"
#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr const char* kCombineNames[] = {"replace", "add", "multiply", "maximum", "minimum"};

class ScatterOperator final : public CellOperator {
 public:
  // `copy` writes x into the result.
  ScatterOperator(std::unique_ptr<const Operator> copy, const Picking& picking, Combine combine,
                  Specs operands, const Cpu& cpu)
      : CellOperator("scatter", copy->info().results, operands[2].view.size()),
        copy_(std::move(copy)),
        copy_scratch_(shared_layout().Add(copy_->info().scratch_bytes)),
        kernels_(&KernelsFor(cpu.isa).elements),
        combine_(combine),
        dtype_(operands[0].dtype),
        lookup_(picking, info().results[0].tensor.view, operands[1], cpu.isa, shared_layout(),
                scratch_layout()),
        grid_(picking.shape(), kCellElements),
        updates_(operands[2], dtype_, grid_.capacity(), cpu.isa, scratch_layout()) {
    Schedule(copy_->info().threads, operands[0].view.size(), cpu);
  }

 private:
  absl::Status Compute(const Arguments& run) const override {
    std::byte* const shared = run.context->scratch.data();
    Context copying = *run.context;
    copying.scratch = copying.scratch.subspan(copy_scratch_);
    TW_RETURN_IF_ERROR(copy_->Run(run.operands.first(1), run.results, copying));
    TW_RETURN_IF_ERROR(ForEach(run, lookup_.tuple_pieces(), [&](int64_t piece, std::byte* scratch) {
      return lookup_.Resolve(piece, run.operands[1].data, shared, scratch);
    }));
    // Two updates may meet the same element, so one thread applies them all.
    return ForEach(run, 1, [&](int64_t, std::byte* scratch) {
      for (int64_t piece = 0; piece < grid_.cells(); ++piece) {
        TW_RETURN_IF_ERROR(run.context->CheckCancelled());
        const Cell cell = grid_[piece];
        const std::byte* const updates = updates_.Read(run.operands[2].data, cell, scratch);
        lookup_.ForEachRun(cell, shared, [&](const Lookup::Run& picked) {
          Apply(updates, picked, run.results[0]);
        });
      }
      return absl::OkStatus();
    });
  }

  void Apply(const std::byte* updates, const Lookup::Run& run, std::byte* y) const {
    const int64_t together = run.offsets == nullptr && run.stride == 1 ? run.count : 1;
    for (int64_t i = 0; i < run.count; i += together) {
      const std::byte* const update = updates + BytesOf(dtype_, run.first + i);
      std::byte* const target = y + BytesOf(dtype_, run.OffsetOf(i));
      if (combine_ == Combine::kReplace) {
        std::memcpy(target, update, BytesOf(dtype_, together));
      } else if (combine_ == Combine::kAdd || combine_ == Combine::kMultiply) {
        kernels_->binary(
            combine_ == Combine::kAdd ? BinaryOperator::kAdd : BinaryOperator::kMultiply, dtype_,
            target, update, target, together);
      } else {
        kernels_->pairwise(
            combine_ == Combine::kMaximum ? PairwiseFunction::kMaximum : PairwiseFunction::kMinimum,
            dtype_, target, update, target, together);
      }
    }
  }

  std::unique_ptr<const Operator> copy_;
  int64_t copy_scratch_;  // The offset of the copy's own scratch in the shared part.
  const ElementKernels* kernels_;
  Combine combine_;
  DType dtype_;
  Lookup lookup_;
  Grid grid_;
  CellIo updates_;
};

OperatorOr PlanScatter(Specs operands, decltype(&Picking::Tuples) pick, int number, Combine combine,
                       const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x", "indices", "updates"}));
  TW_RETURN_IF_ERROR(CheckIndexing(operands));
  const DType dtype = operands[0].dtype;
  TW_RETURN_IF_ERROR(CheckHolds("updates", operands[2], dtype));
  if (combine != Combine::kReplace && (dtype == DType::kBool || ArithmeticType(dtype) != dtype)) {
    return Invalid("x is ", Name(dtype),
                   ", but only float32, float64 and integers can be combined");
  }
  TW_ASSIGN_OR_RETURN(const Picking picking,
                      pick(operands[0].shape(), operands[1].shape(), number));
  if (operands[2].shape() != picking.shape()) {
    return Invalid("updates is ", ToString(operands[2].shape()), ", but the indices pick ",
                   ToString(picking.shape()));
  }
  if (!IsStrided(layout)) return Invalid("a scatter cannot write tiles");
  TW_ASSIGN_OR_RETURN(auto copy, PlanMaterialize(operands.first(1), layout, cpu));
  return std::make_unique<ScatterOperator>(std::move(copy), picking, combine, operands, cpu);
}

}  // namespace

constinit const OpDefinition<ScatterElementsOptions> ScatterElementsOptions::kDefinition = {
    .name =
        {"scatter_elements",
         "A copy of x, with the updates applied in order where `gather_elements` would read them."},
    .fields = [](ScatterElementsOptions& op) -> Fields {
      return {{"x"},
              {"indices"},
              {"updates"},
              {"axis", &op.axis},
              {"combine", Choice(op.combine, kCombineNames)}};
    },
    .plan =
        [](Specs operands, const ScatterElementsOptions& op, const ResultLayout& layout,
           const Cpu& cpu) {
          return PlanScatter(operands, Picking::Elements, op.axis, op.combine, layout, cpu);
        },
    .accepts_layout = IsStrided,
};

constinit const OpDefinition<ScatterNdOptions> ScatterNdOptions::kDefinition = {
    .name = {"scatter_nd",
             "A copy of x, with the updates applied in order where `gather_nd` would read them."},
    .fields = [](ScatterNdOptions& op) -> Fields {
      return {{"x"}, {"indices"}, {"updates"}, {"combine", Choice(op.combine, kCombineNames)}};
    },
    .plan =
        [](Specs operands, const ScatterNdOptions& op, const ResultLayout& layout, const Cpu& cpu) {
          return PlanScatter(operands, Picking::Tuples, 0, op.combine, layout, cpu);
        },
    .accepts_layout = IsStrided,
};

}  // namespace tilewire
