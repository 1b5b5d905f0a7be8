// Runs problems on the engine and holds the answers against what is expected.
#include "tilewire/tests/engine/oracle/problem.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/tests/engine/oracle/oracle.h"

namespace tilewire::test {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

Problem RowMajor(const std::vector<Array>& operands, const Options& options) {
  Problem problem{.options = options};
  for (const Array& operand : operands) problem.operands.push_back(Store(operand));
  return problem;
}

AssertionResult SameOutcome(const absl::StatusOr<Array>& actual,
                            const absl::StatusOr<Array>& expected) {
  if (actual.ok() && expected.ok()) return SameBits(*actual, *expected);
  if (actual.status().code() == expected.status().code()) return AssertionSuccess();
  return AssertionFailure() << "got " << actual.status() << ", expected " << expected.status();
}

std::string Describe(const ConvOptions& options) {
  std::string text =
      absl::StrCat(options.channels_last ? "channels last" : "channels first", ", ", options.groups,
                   " groups, strides ", ToString(options.window.strides), ", dilations ",
                   ToString(options.window.dilations), ", auto_pad ",
                   static_cast<int>(options.window.auto_pad), ", pads ");
  for (const Padding& pad : options.window.pads) text += ToString({pad.before, pad.after});
  return absl::StrCat(text, ", zero points ", options.x_zero_point, " and ",
                      options.w_zero_points.size(), " values");
}

}  // namespace

Problem Product(const std::vector<Array>& operands, const MatMulOptions& options) {
  return RowMajor(operands, options);
}

Problem Convolution(const std::vector<Array>& operands, const ConvOptions& options) {
  return RowMajor(operands, options);
}

Problem Mapping(const std::vector<Array>& operands, const std::vector<Stage>& stages) {
  return RowMajor(operands, MapOptions{stages});
}

Problem WithResidentWeights(Problem problem) {
  problem.operands[1] = Resident(problem.operands[1]);
  return problem;
}

OperatorOr Plan(absl::Span<const TensorSpec> operands, const Options& options, const Cpu& cpu,
                const ResultLayout& layout) {
  if (const auto* conv = std::get_if<ConvOptions>(&options)) {
    return PlanConv(operands, *conv, layout, cpu);
  }
  if (const auto* map = std::get_if<MapOptions>(&options)) {
    return PlanMap(operands, *map, layout, cpu);
  }
  return PlanMatMul(operands, std::get<MatMulOptions>(options), layout, cpu);
}

absl::StatusOr<Array> Compute(const Problem& problem, const Cpu& cpu) {
  std::vector<Stored> operands = problem.operands;
  bool cached = false;
  for (Stored& operand : operands) {
    if (dynamic_cast<UnboundedPackCache*>(operand.packed.get()) != nullptr) {
      operand = Resident(operand);
      cached = true;
    }
  }
  const OperatorOr plan = Plan(SpecsOf(operands), problem.options, cpu, problem.layout);
  TW_ASSIGN_OR_RETURN(Array result, RunPlan(plan, operands));
  if (cached && !SameOutcome(RunPlan(plan, operands), result)) {
    return absl::InternalError("the run that found its operand packed gave another result");
  }
  return result;
}

AssertionResult Gives(const Problem& problem, const absl::StatusOr<Array>& expected) {
  for (const Cpu& cpu : TestCpus()) {
    if (AssertionResult same = SameOutcome(Compute(problem, cpu), expected); !same) {
      return same << "\n  on " << Describe(cpu) << "\n" << Describe(problem);
    }
  }
  return AssertionSuccess();
}

AssertionResult MatchesOracle(const Problem& problem) { return Gives(problem, Oracle(problem)); }

AssertionResult IgnoresThreads(const Problem& problem) {
  const Isa isa = SupportedIsas().back();
  const absl::StatusOr<Array> alone = Compute(problem, {isa});
  if (!alone.ok()) return AssertionFailure() << alone.status();
  for (const int threads : {2, 7}) {
    if (AssertionResult same = SameOutcome(Compute(problem, {isa, threads}), alone); !same) {
      return same << "\n  on " << threads << " threads\n" << Describe(problem);
    }
  }
  return AssertionSuccess();
}

AssertionResult IsRefused(const Problem& problem, const std::vector<std::string>& words) {
  const absl::Status status =
      Plan(SpecsOf(problem.operands), problem.options, Cpu{}, problem.layout).status();
  if (!absl::IsInvalidArgument(status)) return AssertionFailure() << "got " << status;
  for (const std::string& word : words) {
    if (status.message().find(word) == absl::string_view::npos) {
      return AssertionFailure() << '"' << status.message() << "\" lacks \"" << word << '"';
    }
  }
  return AssertionSuccess();
}

double RelativeError(const Problem& problem) {
  const Array exact = Must(Oracle(problem, Precision::kDouble));
  double squares = 0;
  for (const double value : exact.Values()) squares += value * value;
  double worst = 0;
  for (const Cpu& cpu : TestCpus()) {
    worst = std::max(worst, MaxError(Must(Compute(problem, cpu)), exact));
  }
  return worst / std::sqrt(squares / static_cast<double>(exact.size()));
}

std::string Describe(const Problem& problem) {
  std::string text;
  for (const Stored& operand : problem.operands) text += "  " + Describe(operand.spec) + "\n";
  if (const auto* conv = std::get_if<ConvOptions>(&problem.options)) {
    text += "  " + Describe(*conv) + "\n";
  }
  const OperatorOr plan = Plan(SpecsOf(problem.operands), problem.options, Cpu{}, problem.layout);
  if (plan.ok()) {
    const OperatorInfo& info = (*plan)->info();
    absl::StrAppend(&text, "  ", info.algorithm, " -> ", Describe(info.results[0].tensor), "\n");
  }
  text += "  stages, by their place in the variant:";
  for (const Stage& stage : StagesOf(problem)) absl::StrAppend(&text, " ", stage.index());
  return text;
}

}  // namespace tilewire::test
