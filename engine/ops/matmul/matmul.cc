#include "tilewire/engine/ops/matmul.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/gemm_operator.h"
#include "tilewire/engine/ops/common/product_types.h"
#include "tilewire/engine/ops/matmul/matvec.h"
#include "tilewire/engine/ops/strassen.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// A vector counts as one row of a or one column of b, and the result lacks that axis.
struct MatMulShape {
  Dims batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  PipelineSite site;
};

DimSpan BatchAxes(const TensorSpec& spec) {
  return DimSpan(spec.shape()).first(std::max(spec.rank() - 2, 0));
}

Dims Join(DimSpan batch, int64_t first, int64_t second) {
  Dims shape(batch.begin(), batch.end());
  shape.push_back(first);
  shape.push_back(second);
  return shape;
}

absl::StatusOr<MatMulShape> ResolveShape(const TensorSpec& a, const TensorSpec& b) {
  if (a.rank() == 0 || b.rank() == 0) {
    return Invalid(a.rank() == 0 ? "a" : "b", " is a scalar, but needs at least one axis");
  }
  const auto mismatch = [&](const auto&... cause) {
    return Invalid("a is ", ToString(a.shape()), " but b is ", ToString(b.shape()), "; ", cause...);
  };
  const int64_t depth = a.shape().back();
  const int64_t b_depth = b.shape()[std::max(b.rank() - 2, 0)];
  if (depth != b_depth) return mismatch(depth, " ≠ ", b_depth);
  absl::StatusOr<Dims> batch = BroadcastShapes(BatchAxes(a), BatchAxes(b));
  if (!batch.ok()) return mismatch("their batch axes do not broadcast");

  MatMulShape shape{*batch,
                    a.rank() > 1 ? a.shape()[a.rank() - 2] : 1,
                    b.rank() > 1 ? b.shape().back() : 1,
                    depth,
                    {.shape = *batch}};
  PipelineSite& site = shape.site;
  if (a.rank() > 1) {
    site.default_axis = site.row_axis = static_cast<int>(site.shape.size());
    site.shape.push_back(shape.rows);
  }
  if (b.rank() > 1) {
    site.default_axis = site.column_axis = static_cast<int>(site.shape.size());
    site.shape.push_back(shape.columns);
  }
  TW_RETURN_IF_ERROR(Annotate(CheckShape(site.shape), "the result"));
  return shape;
}

absl::StatusOr<View> WithShape(const View& view, DimSpan shape) {
  return view.shape() == shape ? view : view.Reshape(shape);
}

// Returns b as [batch..., columns, depth], with `batch_axes` batch axes of b's own lengths.
absl::StatusOr<TensorSpec> RightOperand(const TensorSpec& b, const MatMulShape& shape,
                                        size_t batch_axes) {
  Dims batch(BatchAxes(b).begin(), BatchAxes(b).end());
  // Axes are added or dropped only where their length is 1.
  std::ranges::reverse(batch);
  batch.resize(batch_axes, 1);
  std::ranges::reverse(batch);
  TW_ASSIGN_OR_RETURN(const View view, WithShape(b.view, Join(batch, shape.depth, shape.columns)));
  Dims axes(batch_axes + 2);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[batch_axes], axes[batch_axes + 1]);
  TW_ASSIGN_OR_RETURN(View transposed, view.Permute(axes));
  return TensorSpec{b.dtype, std::move(transposed), b.resident};
}

absl::StatusOr<TensorSpec> LeftOperand(const TensorSpec& a, const MatMulShape& shape) {
  if (shape.batch.empty()) return a;
  TW_ASSIGN_OR_RETURN(View view, a.view.Expand(Join(shape.batch, shape.rows, shape.depth)));
  return TensorSpec{a.dtype, std::move(view)};
}

// The product as a matrix and a vector, if it is one and that path suits it. A resident b is packed
// instead, since that is done only once.
std::optional<MatVecProblem> AsMatVec(const GemmProblem& problem, const TensorSpec& left,
                                      int64_t rows, const MatMulShape& shape) {
  const bool column = shape.columns == 1;
  const ZeroPoints& za = problem.left_zero_points;
  const ZeroPoints& zb = problem.right_zero_points;
  const auto is_one_number = [](const ZeroPoints& z) { return z.uniform() && !z.is_operand(); };
  if (!(column || (rows == 1 && !problem.right.resident)) || problem.right_scales.is_given() ||
      ElementCount(problem.batch_shape) > 1 || !is_one_number(za) || !is_one_number(zb)) {
    return std::nullopt;
  }
  MatVecProblem matvec{column ? left : problem.right,
                       column ? problem.right : left,
                       column,
                       column ? za[0] : zb[0],
                       column ? zb[0] : za[0],
                       SumBound(za, zb, shape.depth),
                       shape.site.sums,
                       problem.math};
  if (!SuitsMatVec(matvec)) return std::nullopt;
  return matvec;
}

absl::StatusOr<NumberList> ScalesOfColumns(const Quantization& scaling, Specs operands,
                                           const ProductTypes& types) {
  const TensorSpec& b = operands[1];
  TW_ASSIGN_OR_RETURN(NumberList scales,
                      NumberList::Make("scales", scaling.scales, scaling.scales_operand, operands));
  const bool by_column = b.rank() > 1 && scales.size() == b.shape().back() &&
                         FromFront(scaling.axis.value_or(-1), b.rank()) == b.rank() - 1;
  if (b.dtype == DType::kInt8 && types.sums == DType::kFloat32 &&
      (scales.size() == 1 || by_column)) {
    return scales;
  }
  return Invalid("b_scaling needs int8 b, float32 sums, and one scale or one for each column");
}

// Returns the kernel, and the name of the algorithm.
std::pair<const GemmKernel*, const char*> ChooseAlgorithm(Specs operands, DType sums, int64_t rows,
                                                          const MatMulOptions& options,
                                                          const Cpu& cpu) {
  const GemmKernels& kernels = KernelsFor(cpu.isa).gemm;
  const char* plain = rows == 1 ? "gemv" : "gemm";
  if (options.b_scaling) return {&kernels.scaled_int8, plain};
  if (options.math == Math::kFast && kernels.bfloat16_pairs.multiply != nullptr &&
      operands[0].dtype == DType::kBFloat16 && operands[1].dtype == DType::kBFloat16) {
    return {&kernels.bfloat16_pairs, "gemm_bfloat16_pairs"};
  }
  const GemmKernel& kernel = ChooseKernel(kernels, sums, operands[1], rows, options.math);
  return {&kernel, kernel.left == DType::kQ8_0 ? "gemm_q8_activations" : plain};
}

absl::StatusOr<std::unique_ptr<const BlockwiseProduct>> PlanProduct(
    absl::Span<const TensorSpec> operands, const MatMulOptions& options, const ResultLayout& layout,
    const Cpu& cpu) {
  if (operands.size() < 2) return Invalid("a product needs two operands");
  const TensorSpec& a = operands[0];
  const TensorSpec& b = operands[1];
  TW_ASSIGN_OR_RETURN(
      const ProductTypes types,
      ResolveProductTypes({"a", a},
                          {"b", options.b_scaling ? TensorSpec{DType::kFloat32, b.view} : b}));
  if (IsBlockFormat(b.dtype) && b.view.size() > 0 && b.view.strides()[0] != 1 &&
      b.shape()[0] != 1) {
    return Invalid("b is ", Name(b.dtype), " with its blocks along the columns; pass it as w.T");
  }
  TW_ASSIGN_OR_RETURN(MatMulShape shape, ResolveShape(a, b));
  if (shape.depth % BlockValues(b.dtype) != 0) {
    return Invalid("b is ", Name(b.dtype), ", but its depth ", shape.depth, " is no multiple of ",
                   BlockValues(b.dtype), "; pass weights [N, K] as w.T");
  }

  GemmProblem problem{.left_dtype = a.dtype, .math = options.math};
  TW_ASSIGN_OR_RETURN(
      problem.left_zero_points,
      ZeroPoints::Make("a_zero_points", options.a_zero_points, options.a_zero_points_operand,
                       operands, a.dtype, shape.rows));
  TW_ASSIGN_OR_RETURN(
      problem.right_zero_points,
      ZeroPoints::Make("b_zero_points", options.b_zero_points, options.b_zero_points_operand,
                       operands, b.dtype, shape.columns));
  if (options.b_scaling) {
    TW_ASSIGN_OR_RETURN(problem.right_scales, ScalesOfColumns(*options.b_scaling, operands, types));
  }
  shape.site.sums = types.sums;
  shape.site.dtype = types.result;
  TW_ASSIGN_OR_RETURN(Pipeline pipeline, PlanPipeline(options.stages, operands, shape.site));
  TW_ASSIGN_OR_RETURN(ResultSpec result, LayOut(pipeline.dtype, shape.site.shape, layout));
  if (result.tensor.view.size() == 0) return PlanEmptyProduct(result);

  // Batches that share one b are simply more rows, unless something goes by a row's index.
  const bool stacked = ElementCount(BatchAxes(b)) == 1 && problem.left_zero_points.uniform() &&
                       !pipeline.HasListsAlong(Along::kRows);
  const int64_t rows = stacked ? ElementCount(shape.batch) * shape.rows : shape.rows;
  if (!stacked) problem.batch_shape = shape.batch;
  TW_ASSIGN_OR_RETURN(const TensorSpec left, LeftOperand(a, shape));
  TW_ASSIGN_OR_RETURN(problem.right, RightOperand(b, shape, problem.batch_shape.size()));

  const Dims matrices = Join(shape.batch, shape.rows, shape.columns);
  ResultWriter writer(
      std::move(pipeline), std::move(result),
      [&](const View& view) { return *WithShape(view, matrices); }, rows, cpu.isa);
  if (const std::optional<MatVecProblem> matvec = AsMatVec(problem, left, rows, shape)) {
    return PlanMatVec(*matvec, std::move(writer), cpu);
  }
  problem.left = std::make_unique<MatrixSource>(left, rows, cpu.isa);
  const auto [kernel, algorithm] = ChooseAlgorithm(operands, types.sums, rows, options, cpu);
  problem.kernel = kernel;
  return PlanGemm(algorithm, std::move(problem), std::move(writer), shape.depth, cpu);
}

bool TraceRows(const MatMulOptions& op, RowTracer& rows) {
  const bool has_rows = rows.RankOf(0) > 1;
  const bool has_columns = rows.RankOf(1) > 1;
  const int batch_rank = rows.rank() - (has_rows ? 1 : 0) - (has_columns ? 1 : 0);
  if (op.b_scaling || !rows.Stages(op.stages, -1)) return false;
  if (rows.axis() < batch_rank) {
    return rows.AlongUnlessBroadcast(0, rows.axis() - batch_rank + rows.RankOf(0) - 2) &&
           rows.AlongUnlessBroadcast(1, rows.axis() - batch_rank + rows.RankOf(1) - 2);
  }
  if (has_rows && rows.axis() == batch_rank) {
    return rows.Along(0, rows.RankOf(0) - 2) &&
           rows.List(op.a_zero_points.size(), op.a_zero_points_operand);
  }
  return rows.Along(1, rows.RankOf(1) - 1) &&
         rows.List(op.b_zero_points.size(), op.b_zero_points_operand);
}

}  // namespace

OperatorOr PlanMatMul(absl::Span<const TensorSpec> operands, const MatMulOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_ASSIGN_OR_RETURN(auto product, PlanProduct(operands, options, layout, cpu));
  if (SuitsStrassen(operands, options)) {
    return PlanStrassen(operands, options, layout, cpu);
  }
  return product;
}

absl::StatusOr<std::unique_ptr<const BlockwiseProduct>> PlanBlockwiseProduct(
    absl::Span<const TensorSpec> operands, const MatMulOptions& options, const Cpu& cpu) {
  return PlanProduct(operands, options, RowMajorLayout{}, cpu);
}

constinit const OpDefinition<MatMulOptions> MatMulOptions::kDefinition = {
    .name = {"matmul", "a @ b, with the shapes and broadcasting of `numpy.matmul`."},
    .fields = [](MatMulOptions& op) -> Fields {
      return {{"a"},
              {"b"},
              {"a_zero_points", &op.a_zero_points},
              {"b_zero_points", &op.b_zero_points},
              {"a_zero_points_tensor", ListOperand{&op.a_zero_points_operand}},
              {"b_zero_points_tensor", ListOperand{&op.b_zero_points_operand}},
              {"stages", &op.stages},
              {"math", &op.math}};
    },
    .plan = PlanMatMul,
    .trace_rows = TraceRows,
    .take_scaling =
        [](MatMulOptions& op, int operand, const Quantization& scaling) {
          if (operand != 1 || op.b_scaling) return false;
          op.b_scaling = scaling;
          return true;
        },
    .plan_blockwise = [](Specs operands, const MatMulOptions& op,
                         const Cpu& cpu) -> BlockwiseProductOr {
      if (operands.size() > 1 && operands[1].rank() == 1) {
        return Invalid("b is a vector, so the result's last axis is not the columns");
      }
      return PlanBlockwiseProduct(operands, op, cpu);
    },
};

}  // namespace tilewire
