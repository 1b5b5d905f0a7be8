// Each pair of operands becomes one batched matrix product, through views.
#include "tilewire/engine/ops/einsum/einsum.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tilewire/engine/kernels/reduce_functions.h"
#include "tilewire/engine/ops/astype/astype.h"
#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/sequence.h"
#include "tilewire/engine/ops/einsum/equation.h"
#include "tilewire/engine/ops/matmul.h"
#include "tilewire/engine/ops/reduce/reduce.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// A tensor with a label for each axis.
struct Term {
  Sequence::Tensor tensor;
  std::string labels;
};

bool Has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

// The labels that are among `others`, and the rest.
std::pair<std::string, std::string> Split(const std::string& labels, const std::string& others) {
  std::pair<std::string, std::string> parts;
  for (const char label : labels) (Has(others, label) ? parts.first : parts.second) += label;
  return parts;
}

absl::StatusOr<Equation> EquationOf(const EinsumOptions& options, int count,
                                    absl::FunctionRef<int(int)> rank_of) {
  std::vector<int> ranks(count);
  for (int i = 0; i < count; ++i) ranks[i] = rank_of(i);
  return ParseEquation(options.equation, ranks);
}

class EinsumPlanner {
 public:
  EinsumPlanner(Specs operands, Equation equation, const Cpu& cpu)
      : operands_(operands), equation_(std::move(equation)), cpu_(cpu) {
    lengths_.fill(1);
  }

  OperatorOr Plan(const ResultLayout& layout) {
    TW_ASSIGN_OR_RETURN(const DType dtype, CheckOperands());
    TW_ASSIGN_OR_RETURN(Term product, Load(0, ArithmeticType(dtype)));
    for (int next = 1; next < std::ssize(operands_); ++next) {
      TW_ASSIGN_OR_RETURN(const Term factor, Load(next, ArithmeticType(dtype)));
      TW_ASSIGN_OR_RETURN(product, Multiply(product, factor, NeededAfter(next)));
    }
    TW_ASSIGN_OR_RETURN(product, SumOut(product, equation_.result));
    TW_ASSIGN_OR_RETURN(Sequence::Tensor result, Arrange(product, {equation_.result}));
    TW_ASSIGN_OR_RETURN(result.spec.view, result.spec.view.Reshape(ShapeOf(equation_.result)));
    return sequence_.Finish("einsum", {result},
                            [&](Specs x) { return PlanAsType(x, {dtype}, layout, cpu_); });
  }

 private:
  // Learns the labels' lengths, and returns the result's type.
  absl::StatusOr<DType> CheckOperands() {
    DType dtype = operands_[0].dtype;
    for (size_t i = 0; i < operands_.size(); ++i) {
      const std::string name = absl::StrCat("operands[", i, "]");
      TW_RETURN_IF_ERROR(Annotate(CheckSpec(operands_[i]), name));
      TW_RETURN_IF_ERROR(CheckHoldsFloats(name.c_str(), operands_[i]));
      dtype = PromoteFloats(dtype, operands_[i].dtype);
      for (int axis = 0; axis < operands_[i].rank(); ++axis) {
        const int64_t length = operands_[i].shape()[axis];
        int64_t& known = lengths_[equation_.operands[i][axis]];
        if (known == 1) known = length;
        if (length == 1 || length == known) continue;
        return Invalid("axis ", axis, " of ", name, " has length ", length,
                       ", but an earlier axis with its label has ", known);
      }
    }
    return dtype;
  }

  Dims ShapeOf(const std::string& labels) const {
    Dims shape;
    for (const char label : labels) shape.push_back(lengths_[label]);
    return shape;
  }

  std::string NeededAfter(int operand) const {
    std::string needed = equation_.result;
    for (size_t i = operand + 1; i < operands_.size(); ++i)
      needed += Split(equation_.operands[i], needed).second;
    return needed;
  }

  // Returns the operand as `type`, broadcast, and with a repeated label's diagonal as one axis.
  absl::StatusOr<Term> Load(int operand, DType type) {
    Term term{{operands_[operand], operand}};
    if (term.tensor.spec.dtype != type) {
      const auto convert = [&](Specs x) { return PlanAsType(x, {type}, RowMajorLayout{}, cpu_); };
      TW_ASSIGN_OR_RETURN(term.tensor, sequence_.Add({term.tensor}, convert));
    }
    const std::string& labels = equation_.operands[operand];
    View& view = term.tensor.spec.view;
    TW_ASSIGN_OR_RETURN(view, view.Expand(ShapeOf(labels)));
    const Dims row_major = RowMajorStrides(view.shape());
    Dims strides;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (!Has(term.labels, labels[axis])) term.labels += labels[axis];
      strides.resize(term.labels.size());
      strides[term.labels.find(labels[axis])] += row_major[axis];
    }
    if (term.labels != labels) {
      TW_ASSIGN_OR_RETURN(view, view.Restride(ShapeOf(term.labels), strides));
    }
    return term;
  }

  // Sees the term with one axis for each group of its labels.
  absl::StatusOr<Sequence::Tensor> Arrange(Term term, absl::Span<const std::string> groups) const {
    Dims order;
    Dims shape;
    for (const std::string& group : groups) {
      for (const char label : group) order.push_back(static_cast<int64_t>(term.labels.find(label)));
      shape.push_back(ElementCount(ShapeOf(group)));
    }
    View& view = term.tensor.spec.view;
    TW_ASSIGN_OR_RETURN(view, view.Permute(order));
    TW_ASSIGN_OR_RETURN(view, view.Reshape(shape));
    return term.tensor;
  }

  // Adds a part, whose result gets an axis for each of the labels.
  absl::StatusOr<Term> Add(std::vector<Sequence::Tensor> operands, const std::string& labels,
                           Sequence::Planner plan) {
    TW_ASSIGN_OR_RETURN(Sequence::Tensor result, sequence_.Add(std::move(operands), plan));
    TW_ASSIGN_OR_RETURN(result.spec.view, result.spec.view.Reshape(ShapeOf(labels)));
    return Term{result, labels};
  }

  absl::StatusOr<Term> SumOut(const Term& term, const std::string& needed) {
    const auto [kept, summed] = Split(term.labels, needed);
    if (summed.empty()) return term;
    TW_ASSIGN_OR_RETURN(const Sequence::Tensor rows, Arrange(term, {kept, summed}));
    return Add({rows}, kept, [&](Specs x) {
      return PlanReduce(x, {ReduceFunction::kSum, {1}}, RowMajorLayout{}, cpu_);
    });
  }

  absl::StatusOr<Term> Multiply(Term a, Term b, const std::string& needed) {
    TW_ASSIGN_OR_RETURN(a, SumOut(a, needed + b.labels));
    TW_ASSIGN_OR_RETURN(b, SumOut(b, needed + a.labels));
    const auto [shared, rows] = Split(a.labels, b.labels);
    const auto [batch, depth] = Split(shared, needed);
    const std::string columns = Split(b.labels, shared).second;
    TW_ASSIGN_OR_RETURN(const Sequence::Tensor left, Arrange(a, {batch, rows, depth}));
    TW_ASSIGN_OR_RETURN(const Sequence::Tensor right, Arrange(b, {batch, depth, columns}));
    return Add({left, right}, batch + rows + columns,
               [&](Specs pair) { return PlanMatMul(pair, {}, RowMajorLayout{}, cpu_); });
  }

  Specs operands_;
  Equation equation_;
  const Cpu& cpu_;
  std::array<int64_t, 128> lengths_;  // The length of each label's axes.
  Sequence sequence_;
};

bool TraceRows(const EinsumOptions& options, RowTracer& rows) {
  const Equation equation =
      *EquationOf(options, rows.operand_count(), [&](int i) { return rows.RankOf(i); });
  const char label = equation.result[rows.axis()];
  for (int i = 0; i < rows.operand_count(); ++i) {
    const std::string& labels = equation.operands[i];
    if (std::ranges::count(labels, label) > 1) return false;
    if (Has(labels, label)) rows.AlongUnlessBroadcast(i, static_cast<int>(labels.find(label)));
  }
  return true;
}

// Each operand may be converted, summed and multiplied, and so may each product.
int64_t Phases(const EinsumOptions& options, int /*rank*/) {
  return 4 * (std::ranges::count(options.equation, ',') + 1);
}

}  // namespace

OperatorOr PlanEinsum(absl::Span<const TensorSpec> operands, const EinsumOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  constexpr size_t kMaxOperands = 16;
  if (operands.size() > kMaxOperands) {
    return Invalid("there are ", operands.size(), " operands; the limit is ", kMaxOperands);
  }
  TW_ASSIGN_OR_RETURN(Equation equation, EquationOf(options, static_cast<int>(operands.size()),
                                                    [&](int i) { return operands[i].rank(); }));
  return EinsumPlanner(operands, std::move(equation), cpu).Plan(layout);
}

constinit const OpDefinition<EinsumOptions> EinsumOptions::kDefinition = {
    .name = {"einsum",
             "Sums of products of floats, as `numpy.einsum` writes them, from left to right."},
    .fields = [](EinsumOptions& op) -> Fields {
      return {{"operands", ManyOperands{}}, {"equation", &op.equation, kRequired}};
    },
    .plan = PlanEinsum,
    .phases = Phases,
    .trace_rows = TraceRows,
};

}  // namespace tilewire
