// Makes one operator of several, which hand their results on through its scratch.
#pragma once

#include <memory>
#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/runtime/cpu.h"
#include "tilewire/engine/runtime/scratch.h"

namespace tilewire {

class Sequence {
 public:
  // An operand of the whole, or the result of one of its parts. Its view may be changed.
  struct Tensor {
    TensorSpec spec;
    int operand = -1;
    int64_t offset = 0;  // Where a result lies in the scratch.
  };
  using Planner = absl::FunctionRef<OperatorOr(absl::Span<const TensorSpec> operands)>;

  struct Part {
    std::unique_ptr<const Operator> op;
    std::vector<Tensor> operands;
    int64_t result_offset = 0;
  };

  // Adds a part with one result.
  absl::StatusOr<Tensor> Add(std::vector<Tensor> operands, Planner plan);

  // Adds the last part, whose results are those of the whole.
  OperatorOr Finish(const char* algorithm, std::vector<Tensor> operands, Planner plan);

 private:
  std::vector<Part> parts_;
  ScratchLayout scratch_;
};

}  // namespace tilewire
