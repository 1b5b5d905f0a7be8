#include "tilewire/engine/ops/map.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tilewire/engine/gemm/partition.h"
#include "tilewire/engine/gemm/result_writer.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/common/layouts.h"
#include "tilewire/engine/output/stage_facts.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr int64_t kMapBlockElements = 8192;

// How the tensors of a map become matrices.
struct Folding {
  Dims order;
  Dims shape;

  View operator()(const View& view) const { return *view.Permute(order)->Reshape(shape); }
};

// Where no stage minds which element is which, axes follow the result's memory, and as many merge
// into the columns as every tensor allows.
Folding ChooseFolding(const TensorSpec& x, const ResultSpec& result, const Pipeline& pipeline) {
  const View& out = result.tensor.view;
  Folding folding{Dims(x.rank()), x.shape()};
  std::iota(folding.order.begin(), folding.order.end(), 0);
  if (x.rank() == 0) folding.shape = {1};
  if (pipeline.HasListsAlong(Along::kRows) || pipeline.HasListsAlong(Along::kColumns) ||
      x.rank() < 2 || !out.is_strided() || out.size() == 0) {
    return folding;
  }
  std::ranges::stable_sort(folding.order, std::greater(), [&](int64_t axis) {
    return x.shape()[axis] == 1 ? kMaxElements : std::abs(out.strides()[axis]);
  });
  folding.shape = out.Permute(folding.order)->shape();
  while (folding.shape.size() > 1) {
    Folding merged = folding;
    merged.shape.pop_back();
    merged.shape.back() *= folding.shape.back();
    const auto merges = [&](const StageOperand& tensor) {
      return merged(tensor.spec.view).is_strided();
    };
    if (!merged(x.view).is_strided() || !merged(out).is_strided() ||
        !std::ranges::all_of(pipeline.tensors, merges)) {
      break;
    }
    folding = std::move(merged);
  }
  return folding;
}

class MapOperator final : public Operator {
 public:
  MapOperator(const TensorSpec& x, Pipeline pipeline, ResultSpec result, const Folding& folding,
              const Cpu& cpu)
      : sums_(pipeline.sums),
        period_(pipeline.HasListsAlong(Along::kRows)
                    ? folding.shape[x.rank() - 2]
                    : ElementCount(DimSpan(folding.shape).first(folding.shape.size() - 1))),
        input_({x.dtype, folding(x.view)}, cpu.isa),
        writer_(std::move(pipeline), std::move(result), folding, period_, cpu.isa),
        kernels_(&KernelsFor(cpu.isa)) {
    const int64_t size = x.view.size();
    info_ = {.algorithm = "map", .results = {writer_.result()}, .operations = size};
    if (size > 0) {
      // Transposed operands and results are moved in blocks that are long both ways.
      const int64_t widest =
          std::max<int64_t>(kMapBlockElements / period_, input_.dense_rows() ? 2048 : 128);
      columns_ = EvenSplit(folding.shape.back(), 1, widest, 64);
      rows_ =
          EvenSplit(period_, 1, std::max<int64_t>(kMapBlockElements / columns_.longest(), 1), 4);
      pieces_ = size / folding.shape.back() / period_ * rows_.count() * columns_.count();
      info_.threads = static_cast<int>(
          std::min<int64_t>(WorkersFor(16.0 * static_cast<double>(size), cpu.threads), pieces_));
    }
    ScratchLayout worker;
    worker.Add(input_.FetchBytes(rows_.longest(), columns_.longest(), sums_));
    staging_offset_ = worker.Add(writer_.StagingBytes(rows_.longest(), columns_.longest()));
    worker_bytes_ = worker.bytes();
    ScratchLayout scratch;
    scratch.Add(writer_.shared_bytes());
    workers_offset_ = scratch.Add(worker_bytes_, info_.threads);
    info_.scratch_bytes = scratch.bytes();
  }

  const OperatorInfo& info() const override { return info_; }

  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override {
    const int64_t bound = sums_ == DType::kInt32 ? RangeOf(input_.dtype()).max + 1 : 0;
    ResultWriter::Bound writer;
    TW_RETURN_IF_ERROR(
        writer_.Bind(operands, {.storage = results[0]}, context.scratch.data(), bound, writer));
    return ParallelFor(
        context, pieces_, info_.threads, Math::kStrict, [&](int64_t piece, int worker) {
          std::byte* scratch = context.scratch.data() + workers_offset_ + worker * worker_bytes_;
          const int64_t band = piece / columns_.count();
          const Interval rows = rows_[band % rows_.count()];
          const Interval columns = columns_[piece % columns_.count()];
          const Block block{band / rows_.count() * period_ + rows.begin, rows.end - rows.begin,
                            columns.begin, columns.end - columns.begin};
          const ConstRows values = input_.Fetch(operands[0].data, block, sums_, scratch);
          return writer.Write(block, worker, scratch + staging_offset_, [&](BlockOutput& output) {
            kernels_->finish(sums_, values, {0, block.rows, 0, block.columns}, output);
          });
        });
  }

 private:
  DType sums_;
  int64_t period_;  // No block crosses a multiple of this many rows.
  Matrix input_;
  ResultWriter writer_;
  const Kernels* kernels_;
  EvenSplit rows_;
  EvenSplit columns_;
  int64_t pieces_ = 0;
  int64_t staging_offset_;
  int64_t worker_bytes_;
  int64_t workers_offset_;
  OperatorInfo info_;
};

OperatorOr PlanRequantize(Specs operands, const RequantizeOptions& options,
                          const ResultLayout& layout, const Cpu& cpu) {
  if (operands[0].dtype == DType::kInt32) return PlanMap(operands, options, layout, cpu);
  return Invalid("x is ", Name(operands[0].dtype), " but must hold int32 sums");
}

template <typename Options>
std::vector<StageForm> AsStages(const Options& options, Specs operands, int operand) {
  if (operand != 0) return {};
  StageForm form{options.stages, {operands.begin(), operands.end()}};
  for (Stage& stage : form.stages) {
    // A map's lists run along its last axis by default, but a convolution's along its channels.
    if (std::optional<int>* axis = AxisOf(stage)) *axis = axis->value_or(-1);
  }
  return {std::move(form)};
}

template <typename Options>
constexpr OpDefinition<Options> DefineMap(OpName name, decltype(OpDefinition<Options>::plan) plan) {
  return {
      .name = name,
      .fields = [](Options& op) -> Fields { return {{"x"}, {"stages", &op.stages}}; },
      .plan = plan,
      .trace_rows = [](const Options& op,
                       RowTracer& rows) { return rows.InPlace() && rows.Stages(op.stages, -1); },
      .preferred_layout = LikeFirstOperand,
      .as_stages = AsStages,
  };
}

}  // namespace

OperatorOr PlanMap(absl::Span<const TensorSpec> operands, const MapOptions& options,
                   const ResultLayout& layout, const Cpu& cpu) {
  if (operands.empty()) return Invalid("x is missing");
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(Annotate(CheckSpec(x), "x"));
  if (!IsFloat(x.dtype) && !IsByteInteger(x.dtype) && x.dtype != DType::kInt16 &&
      x.dtype != DType::kInt32) {
    return Invalid("x is ", Name(x.dtype),
                   ", but must be a float type, int32, int16, int8 or uint8");
  }
  PipelineSite site{
      .shape = x.shape(),
      .sums = IsFloat(x.dtype) ? PromoteFloats(x.dtype, DType::kFloat32) : DType::kInt32,
      .dtype = x.dtype};
  if (x.rank() >= 2) site.row_axis = x.rank() - 2;
  if (x.rank() >= 1) site.default_axis = site.column_axis = x.rank() - 1;
  TW_ASSIGN_OR_RETURN(Pipeline pipeline, PlanPipeline(options.stages, operands, site));
  TW_ASSIGN_OR_RETURN(ResultSpec result, LayOut(pipeline.dtype, x.shape(), layout));
  const Folding folding = ChooseFolding(x, result, pipeline);
  return std::make_unique<MapOperator>(x, std::move(pipeline), std::move(result), folding, cpu);
}

constinit const OpDefinition<MapOptions> MapOptions::kDefinition = DefineMap<MapOptions>(
    {"map", "Output stages on their own: an activation, a clamp, a cast."}, PlanMap);

constinit const OpDefinition<RequantizeOptions> RequantizeOptions::kDefinition =
    DefineMap<RequantizeOptions>({"requantize", "Output stages on int32 sums."}, PlanRequantize);

}  // namespace tilewire
