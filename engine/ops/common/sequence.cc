#include "tilewire/engine/ops/common/sequence.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

class SequenceOperator final : public Operator {
 public:
  // The parts take turns with the scratch that follows their results.
  SequenceOperator(const char* algorithm, std::vector<Sequence::Part> parts, ScratchLayout scratch)
      : parts_(std::move(parts)),
        info_{.algorithm = algorithm, .results = parts_.back().op->info().results} {
    int64_t most_scratch = 0;
    for (const Sequence::Part& part : parts_) {
      const OperatorInfo& own = part.op->info();
      most_scratch = std::max(most_scratch, own.scratch_bytes);
      info_.operations +=
          std::min(own.operations, std::numeric_limits<int64_t>::max() - info_.operations);
      info_.threads = std::max(info_.threads, own.threads);
    }
    own_scratch_ = scratch.Add(most_scratch);
    info_.scratch_bytes = scratch.bytes();
  }

  const OperatorInfo& info() const override { return info_; }

  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override {
    std::byte* const between = context.scratch.data();
    Context own = context;
    own.scratch = context.scratch.subspan(own_scratch_);
    for (const Sequence::Part& part : parts_) {
      absl::InlinedVector<Operand, 3> data;
      for (const Sequence::Tensor& tensor : part.operands) {
        data.push_back(tensor.operand < 0 ? Operand{between + tensor.offset}
                                          : operands[tensor.operand]);
      }
      std::byte* const result = between + part.result_offset;
      TW_RETURN_IF_ERROR(
          part.op->Run(data, &part == &parts_.back() ? results : absl::MakeSpan(&result, 1), own));
    }
    return absl::OkStatus();
  }

 private:
  std::vector<Sequence::Part> parts_;
  OperatorInfo info_;
  int64_t own_scratch_;
};

OperatorOr PlanPart(const std::vector<Sequence::Tensor>& operands, Sequence::Planner plan) {
  absl::InlinedVector<TensorSpec, 3> specs;
  for (const Sequence::Tensor& operand : operands) specs.push_back(operand.spec);
  return plan(specs);
}

}  // namespace

absl::StatusOr<Sequence::Tensor> Sequence::Add(std::vector<Tensor> operands, Planner plan) {
  TW_ASSIGN_OR_RETURN(auto op, PlanPart(operands, plan));
  const ResultSpec& result = op->info().results[0];
  Tensor made = {.spec = result.tensor, .offset = scratch_.Add(result.bytes)};
  parts_.push_back({std::move(op), std::move(operands), made.offset});
  return made;
}

OperatorOr Sequence::Finish(const char* algorithm, std::vector<Tensor> operands, Planner plan) {
  TW_ASSIGN_OR_RETURN(auto op, PlanPart(operands, plan));
  parts_.push_back({std::move(op), std::move(operands)});
  return std::make_unique<SequenceOperator>(algorithm, std::move(parts_), scratch_);
}

}  // namespace tilewire
