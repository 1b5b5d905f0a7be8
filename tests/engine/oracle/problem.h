// A product, convolution or map with its operands, which the engine and the oracle both solve.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <variant>
#include <vector>

#include "tilewire/engine/ops/conv.h"
#include "tilewire/engine/ops/map.h"
#include "tilewire/engine/ops/matmul.h"
#include "tilewire/tests/support/run.h"

namespace tilewire::test {

using Options = std::variant<MatMulOptions, ConvOptions, MapOptions>;

struct Problem {
  std::vector<Stored> operands;
  Options options;
  ResultLayout layout;
};

// With the operands stored row-major.
Problem Product(const std::vector<Array>& operands, const MatMulOptions& options = {});
Problem Convolution(const std::vector<Array>& operands, const ConvOptions& options = {});
Problem Mapping(const std::vector<Array>& operands, const std::vector<Stage>& stages);

Problem WithResidentWeights(Problem problem);

OperatorOr Plan(absl::Span<const TensorSpec> operands, const Options& options, const Cpu& cpu,
                const ResultLayout& layout = {});

// The engine's answer. Resident operands start with empty caches.
absl::StatusOr<Array> Compute(const Problem& problem, const Cpu& cpu = TestCpus().back());

// Whether the engine gives these bits, or this error code, on all TestCpus.
::testing::AssertionResult Gives(const Problem& problem, const absl::StatusOr<Array>& expected);
::testing::AssertionResult MatchesOracle(const Problem& problem);
// Whether the best instruction set gives the same bits on several numbers of threads.
::testing::AssertionResult IgnoresThreads(const Problem& problem);

// Whether planning fails with INVALID_ARGUMENT, and a message that holds all of `words`.
::testing::AssertionResult IsRefused(const Problem& problem, const std::vector<std::string>& words);

// The engine's largest error against sums in float64, on any of the TestCpus, as a share of the
// results' root mean square.
double RelativeError(const Problem& problem);

std::string Describe(const Problem& problem);

}  // namespace tilewire::test
