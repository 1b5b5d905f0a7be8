// The operator under every normalization.
#pragma once

#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/output/binary_operator.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

// What each row is divided by.
enum class Norm : uint8_t {
  kDeviation,       // sqrt(variance + epsilon), once the mean has been subtracted
  kRootMeanSquare,  // sqrt(mean(x^2) + epsilon)
  kEuclidean,       // max(sqrt(sum(x^2)), epsilon)
  kAbsoluteSum,     // max(sum(|x|), epsilon)
};

// A scale or a bias.
struct AffineTerm {
  BinaryOperator op;
  // It has the shape of x, or is one row that holds for all.
  TensorSpec values;
};

struct NormProblem {
  const char* algorithm;
  Norm norm;
  double epsilon;
  // Both are seen with each normalized row along their last axis.
  TensorSpec x;
  TensorSpec y;
  // These are the operands after x.
  std::vector<AffineTerm> terms;
};

OperatorOr PlanNorm(const NormProblem& problem, const ResultSpec& result, const Cpu& cpu);

}  // namespace tilewire
