// Products of a matrix and one vector, in which packing the matrix would cost more than using it.
#pragma once

#include <cstdint>
#include <memory>

#include "tilewire/engine/gemm/result_writer.h"
#include "tilewire/engine/ops/matmul.h"

namespace tilewire {

struct MatVecProblem {
  TensorSpec matrix;  // The matrix is [..., depth], with a row for each element of the result.
  TensorSpec vector;  // The vector has `depth` elements, in any shape.
  // If set, the matrix is a, and the result a column. Otherwise it is b transposed, and the result
  // a row.
  bool matrix_is_left;
  int64_t matrix_zero_point;
  int64_t vector_zero_point;
  int64_t sum_bound;  // No integer sum is further from zero.
  DType sums;
  Math math;
};

// Whether the matrix lies in memory as the kernels can read it, and the sums are of a kind that
// they take.
bool SuitsMatVec(const MatVecProblem& problem);

std::unique_ptr<const BlockwiseProduct> PlanMatVec(const MatVecProblem& problem,
                                                   ResultWriter writer, const Cpu& cpu);

}  // namespace tilewire
