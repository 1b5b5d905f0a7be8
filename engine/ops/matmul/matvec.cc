#include "tilewire/engine/ops/matmul/matvec.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "tilewire/engine/gemm/partition.h"
#include "tilewire/engine/ops/common/gemm_operator.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/blocks.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// What is read at a time: rows for the widest vector, and whole strict blocks of them.
constexpr int64_t kBandRows = 16;
constexpr int64_t kBandDepth = 8 * kStrictBlockDepth;
constexpr int64_t kPieceElements = int64_t{1} << 18;
constexpr int64_t kPieceRows = 4096;
constexpr int64_t kSumBytes = 4;

// Whether the matrix is of integers, and its rows lie side by side, as those of a row-major b do.
// Such a matrix of floats is left to GemmKernel::sweep.
bool IsTransposed(const MatVecProblem& problem) {
  const View& view = problem.matrix.view;
  return problem.sums == DType::kInt32 && view.rank() == 2 && view.shape()[0] >= kBandRows &&
         view.strides()[0] == 1 && view.strides()[1] != 1;
}

class MatVec final : public ProductOperator {
 public:
  MatVec(const MatVecProblem& problem, ResultWriter writer, const Cpu& cpu)
      : problem_(problem),
        writer_(std::move(writer)),
        kernels_(&KernelsFor(cpu.isa)),
        matrix_(problem.matrix, cpu.isa),
        depth_(problem.matrix.shape().back()),
        fetched_(integers() ? problem.matrix.dtype : DType::kFloat32),
        transposed_(IsTransposed(problem)) {
    if (!IsBlockFormat(problem.vector.dtype)) {
      vector_.emplace(TensorSpec{problem.vector.dtype, *problem.vector.view.Reshape({depth_})},
                      cpu.isa);
    }
    // Reading an element takes about as long as eight multiply-adds.
    const int64_t size = problem.matrix.view.size();
    const int workers = WorkersFor(8 * static_cast<double>(size), cpu.threads);
    // A piece of a transposed matrix reads a run of its rows at each step, which should be long.
    const int64_t longest =
        transposed_ ? kPieceRows : std::min(kPieceElements / depth_, kPieceRows);
    pieces_ = EvenSplit(size / depth_, workers, longest, kBandRows);

    const int64_t rows = pieces_.longest();
    ScratchLayout worker;
    worker.Add(kSumBytes, rows);
    band_offset_ =
        worker.Add(matrix_.FetchBytes(kBandRows, std::min(depth_, kBandDepth), fetched_));
    staging_offset_ = worker.Add(problem.matrix_is_left ? writer_.StagingBytes(rows, 1)
                                                        : writer_.StagingBytes(1, rows));
    worker_bytes_ = worker.bytes();

    const auto threads = static_cast<int>(std::min<int64_t>(workers, pieces_.count()));
    ScratchLayout scratch;
    scratch.Add(writer_.shared_bytes());
    vector_offset_ = scratch.Add(kSumBytes, depth_);
    raw_offset_ = scratch.Add(vector_ ? vector_->FetchBytes(1, depth_, vector_->dtype()) : 0);
    workers_offset_ = scratch.Add(worker_bytes_, threads);
    Describe("gemv", writer_.result(), depth_, scratch.bytes(), threads);
  }

 private:
  bool integers() const { return problem_.sums == DType::kInt32; }

  // Writes the vector in the type of the sums, less its zero point. Returns what the matrix's zero
  // point then adds to every sum.
  uint32_t PrepareVector(const std::byte* storage, std::byte* scratch) const {
    std::byte* vector = scratch + vector_offset_;
    if (!vector_) {
      const DType format = problem_.vector.dtype;
      DequantizeBlocks(format, storage + BytesOf(format, problem_.vector.view.offset()), depth_,
                       reinterpret_cast<float*>(vector));
      return 0;
    }
    const ConstRows given =
        vector_->Fetch(storage, {0, 1, 0, depth_}, vector_->dtype(), scratch + raw_offset_);
    kernels_->convert(vector_->dtype(), given.data, problem_.sums, vector, depth_);
    uint32_t total = 0;
    for (uint32_t& value :
         std::span(reinterpret_cast<uint32_t*>(vector), integers() ? depth_ : 0)) {
      total += value -= static_cast<uint32_t>(problem_.vector_zero_point);
    }
    return -static_cast<uint32_t>(problem_.matrix_zero_point) * total;
  }

  absl::Status Sum(const std::byte* storage, const std::byte* vector, Interval rows,
                   const Context& context, std::byte* scratch) const {
    const DotKernels& dots = kernels_->gemm.dot;
    const auto dot = fetched_ == DType::kInt8       ? dots.int8
                     : fetched_ == DType::kUInt8    ? dots.uint8
                     : problem_.math == Math::kFast ? dots.fast
                                                    : dots.strict;
    for (int64_t row = rows.begin; row < rows.end; row += kBandRows) {
      for (int64_t k = 0; k < depth_; k += kBandDepth) {
        if (k > 0) TW_RETURN_IF_ERROR(context.CheckCancelled());
        const Block band{row, std::min(kBandRows, rows.end - row), k,
                         std::min(kBandDepth, depth_ - k)};
        dot({matrix_.Fetch(storage, band, fetched_, scratch + band_offset_), band.rows,
             vector + k * kSumBytes, band.columns, scratch + (row - rows.begin) * kSumBytes,
             k > 0});
      }
    }
    return absl::OkStatus();
  }

  absl::Status SumTransposed(const std::byte* storage, const std::byte* vector, Interval rows,
                             const Context& context, std::byte* sums) const {
    const DotKernels& dots = kernels_->gemm.dot;
    const auto dot = fetched_ == DType::kInt8 ? dots.int8_transposed : dots.uint8_transposed;
    constexpr int64_t kSteps = kPieceElements / kPieceRows;
    for (int64_t k = 0; k < depth_; k += kSteps) {
      TW_RETURN_IF_ERROR(context.CheckCancelled());
      dot({{storage + matrix_.Offset(rows.begin, k), matrix_.column_stride()},
           rows.end - rows.begin,
           vector + k * kSumBytes,
           std::min(kSteps, depth_ - k),
           sums,
           k > 0});
    }
    return absl::OkStatus();
  }

  absl::Status Compute(absl::Span<const Operand> operands, Destination destination,
                       const Context& context) const override {
    std::byte* scratch = context.scratch.data();
    ResultWriter::Bound writer;
    TW_RETURN_IF_ERROR(writer_.Bind(operands, destination, scratch, problem_.sum_bound, writer));
    const bool left = problem_.matrix_is_left;
    const uint32_t correction = PrepareVector(operands[left ? 1 : 0].data, scratch);
    const std::byte* const matrix = operands[left ? 0 : 1].data;
    const std::byte* const vector = scratch + vector_offset_;

    return ParallelFor(
        context, pieces_.count(), info().threads, problem_.math, [&](int64_t piece, int worker) {
          std::byte* sums = scratch + workers_offset_ + worker * worker_bytes_;
          const Interval rows = pieces_[piece];
          const int64_t count = rows.end - rows.begin;
          TW_RETURN_IF_ERROR(transposed_ ? SumTransposed(matrix, vector, rows, context, sums)
                                         : Sum(matrix, vector, rows, context, sums));
          for (int64_t i = 0; correction != 0 && i < count; ++i)
            reinterpret_cast<uint32_t*>(sums)[i] += correction;
          const Block block =
              left ? Block{rows.begin, count, 0, 1} : Block{0, 1, rows.begin, count};
          return writer.Write(block, worker, sums + staging_offset_, [&](BlockOutput& output) {
            kernels_->finish(problem_.sums, {sums, kSumBytes}, {0, block.rows, 0, block.columns},
                             output);
          });
        });
  }

  MatVecProblem problem_;
  ResultWriter writer_;
  const Kernels* kernels_;
  Matrix matrix_;
  std::optional<Matrix> vector_;  // This is unset if the vector is in a block format.
  int64_t depth_;
  DType fetched_;
  bool transposed_;
  EvenSplit pieces_;
  int64_t band_offset_;
  int64_t staging_offset_;
  int64_t worker_bytes_;
  int64_t vector_offset_;
  int64_t raw_offset_;
  int64_t workers_offset_;
};

}  // namespace

bool SuitsMatVec(const MatVecProblem& problem) {
  const TensorSpec& matrix = problem.matrix;
  return problem.sums != DType::kFloat64 && problem.sum_bound <= INT32_MAX &&
         !IsBlockFormat(matrix.dtype) && matrix.view.is_strided() &&
         (matrix.view.strides().back() == 1 || IsTransposed(problem)) &&
         matrix.shape().back() >= 16;
}

std::unique_ptr<const BlockwiseProduct> PlanMatVec(const MatVecProblem& problem,
                                                   ResultWriter writer, const Cpu& cpu) {
  return std::make_unique<MatVec>(problem, std::move(writer), cpu);
}

}  // namespace tilewire
