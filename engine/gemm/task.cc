// Runs a planned product: the loops over one piece of it.
#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "tilewire/engine/gemm/gemm.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// What the pieces of one run share.
struct RunState {
  absl::Span<const Operand> operands;
  const Context& context;
  const ZeroPoints* left_zero_points;
  const ZeroPoints* right_zero_points;
  PackedForm packed;
  ResultWriter::Bound writer;
};

absl::Status WhileReading(const Operand& operand, absl::FunctionRef<absl::Status()> read) {
  return operand.original == nullptr ? read() : operand.original->Read(read);
}

}  // namespace

// Computes one piece. Rows and columns count from the piece's first.
class Gemm::Task {
 public:
  Task(const Gemm& gemm, const RunState& run, Partition::Piece piece, int worker,
       std::byte* scratch)
      : gemm_(gemm),
        run_(run),
        kernel_(*gemm.problem_.kernel),
        worker_(worker),
        scratch_(scratch),
        first_column_(piece.columns.begin),
        columns_(piece.columns.end - piece.columns.begin),
        right_batch_(gemm.RightBatch(piece.batch)),
        left_{run.operands[gemm.problem_.left_operand].data,
              &kernel_,
              piece.batch,
              std::move(piece.rows),
              columns_,
              scratch + gemm.parts_.left},
        row_blocks_(left_.rows.count, 1, gemm.block_rows_, kernel_.tile_rows),
        sum_row_bytes_(kernel_.tile_columns * SizeOf(kernel_.sums)),
        sums_stride_((left_.rows.count | 1) * sum_row_bytes_) {}

  absl::Status Run() {
    if (is_scaled()) TW_RETURN_IF_ERROR(ReadColumnScales());
    gemm_.problem_.left->Open(left_);
    do {
      depth_.end = std::min(depth_.begin + gemm_.block_depth_, gemm_.depth_);
      if (integers() && (depth_.begin == 0 || gemm_.wide_)) {
        std::fill_n(row_sums(), left_.rows.count, 0);
        std::fill_n(column_sums(), columns_, 0);
      }
      for (int64_t block = 0; block < row_blocks_.count(); ++block) {
        TW_RETURN_IF_ERROR(MultiplyRows(row_blocks_[block]));
      }
      depth_.begin = depth_.end;
    } while (depth_.begin < gemm_.depth_);
    return absl::OkStatus();
  }

 private:
  // Some panels, and how to read them.
  struct Right {
    Panels panels;
    Unpacked unpacked{};
    const std::byte* next = nullptr;
    bool sweep = false;
  };

  template <typename T = std::byte>
  T* Part(int64_t offset) const {
    return reinterpret_cast<T*>(scratch_ + offset);
  }
  int32_t* row_sums() const { return Part<int32_t>(gemm_.parts_.row_sums); }
  int32_t* column_sums() const { return Part<int32_t>(gemm_.parts_.column_sums); }
  float* column_scales() const { return Part<float>(gemm_.parts_.column_scales); }
  bool is_scaled() const { return gemm_.problem_.right_scales.is_given(); }
  bool integers() const { return kernel_.sums == DType::kInt32; }
  bool last_depth_block() const { return depth_.end == gemm_.depth_; }
  int64_t depth() const { return depth_.end - depth_.begin; }

  // Where a block's sums begin in an array of the piece's.
  int64_t SumsOffset(const Block& block) const {
    return block.column / kernel_.tile_columns * sums_stride_ + block.row * sum_row_bytes_;
  }

  absl::Status ReadColumnScales() const {
    std::array<double, NumberList::kChunk> chunk;
    float* out = column_scales();
    for (int64_t done = 0; done < columns_; done += NumberList::kChunk) {
      const auto scales = absl::MakeSpan(chunk).subspan(0, columns_ - done);
      TW_RETURN_IF_ERROR(
          gemm_.problem_.right_scales.Read(run_.operands, first_column_ + done, scales));
      for (const double scale : scales) {
        if (!(scale >= 0 && scale <= std::numeric_limits<float>::max())) {
          return Invalid("quantization.scales has ", scale,
                         " but, as float32, each must be finite and not negative");
        }
        *out++ = static_cast<float>(scale);
      }
    }
    std::fill(out, column_scales() + RoundUp(columns_, kernel_.tile_columns), 0.0F);
    return absl::OkStatus();
  }

  absl::Status MultiplyRows(Interval rows) {
    LeftRows left = gemm_.problem_.left->Fetch(
        left_, {rows.begin, rows.end - rows.begin, depth_.begin, depth()});
    if (integers() && !run_.right_zero_points->zero()) {
      gemm_.kernels_->gemm.sum_rows(left, row_sums() + rows.begin);
    }
    const MultiplyFunction multiply = Prepare(left);
    for (int64_t column = 0; column < columns_;) {
      TW_RETURN_IF_ERROR(run_.context.CheckCancelled());
      Block block{rows.begin, left.count, column,
                  std::min(gemm_.group_columns_, columns_ - column)};
      const Right right = run_.packed.data != nullptr ? KeptPanels(block) : FreshPanels(block);
      block.columns = right.panels.columns;
      TW_RETURN_IF_ERROR(MultiplyBlock(block, left, right, right.sweep ? kernel_.sweep : multiply));
      column += block.columns;
    }
    return absl::OkStatus();
  }

  MultiplyFunction Prepare(LeftRows& left) const {
    if (kernel_.prepare == nullptr) return kernel_.multiply;
    left.notes = Part(gemm_.parts_.notes);
    const bool tame = run_.packed.data != nullptr && PackedRight::IsTame(run_.packed.data);
    const MultiplyFunction faster = kernel_.prepare(left, columns_, tame);
    return faster != nullptr ? faster : kernel_.multiply;
  }

  Right KeptPanels(const Block& block) {
    const auto panels_at = [&](int64_t depth, int64_t column) {
      return gemm_.right_.PanelsAt(run_.packed.data, right_batch_, depth, first_column_ + column,
                                   block.columns);
    };
    Right right{panels_at(depth_.begin, block.column)};
    if (block.row == 0) {
      AddColumnSums(block, gemm_.right_.SumsAt(run_.packed.data, right_batch_, depth_.begin,
                                               first_column_ + block.column));
    } else if (gemm_.panels_stay_cached_) {
      return right;
    }
    const auto [next_depth, next_column] = PanelAfter(block);
    right.next = panels_at(next_depth, next_column).data;
    return right;
  }

  // Returns the depth and the column of the panel that this worker will read after a block's.
  std::pair<int64_t, int64_t> PanelAfter(const Block& block) const {
    const int64_t end = block.column + block.columns;
    if (end < columns_) return {depth_.begin, end};
    if (block.row + block.rows < left_.rows.count) return {depth_.begin, 0};
    if (!last_depth_block()) return {depth_.end, 0};
    // A worker mostly goes on to the piece beside this one, or else to the first of the next rows.
    return {0, first_column_ + end < gemm_.columns_ ? end : -first_column_};
  }

  // Returns panels that are not from a kept form. They may cover fewer columns than the block asks
  // for.
  Right FreshPanels(const Block& block) {
    const PanelSource& source = gemm_.right_.source();
    const std::byte* storage = run_.operands[gemm_.problem_.right_operand].data;
    const int64_t width = kernel_.tile_columns;
    Block wanted{right_batch_ * gemm_.columns_ + first_column_ + block.column, block.columns,
                 depth_.begin, depth()};
    if (gemm_.access_ == RightAccess::kSweep) {
      return {.panels = source.InPlace(storage, wanted), .sweep = true};
    }
    const bool in_place = gemm_.access_ == RightAccess::kInPlace;
    if (in_place && block.columns >= width) {
      // Tiles read whole vectors, so a ragged last panel is packed after all.
      wanted.rows = RoundDown(block.columns, width);
      return {source.InPlace(storage, wanted)};
    }

    // Panels are kept only for later blocks of rows. Otherwise each group reuses the same cache
    // lines.
    const int64_t stride = source.PanelBytes(depth());
    std::byte* first = Part(gemm_.parts_.panels);
    std::byte* panels =
        first + (in_place || row_blocks_.count() == 1 ? 0 : block.column / width * stride);
    Right right{{panels, block.columns, kernel_.panel_step_bytes, stride}};
    if (block.row == 0 && source.readable_in_place() && !in_place) {
      const Panels matrix = source.InPlace(storage, wanted);
      right.unpacked = {{matrix.data, matrix.step_stride}, panels};
      if (row_blocks_.count() == 1) right.panels.panel_stride = 0;
    } else if (block.row == 0) {
      auto* sums = Part<int32_t>(gemm_.parts_.packed_sums);
      source.Pack(storage, wanted, panels, sums, Part(gemm_.parts_.panel_staging));
      AddColumnSums(block, sums);
    } else if (!gemm_.panels_stay_cached_) {
      right.next =
          block.column + block.columns < columns_ ? panels + block.columns / width * stride : first;
    }
    return right;
  }

  void AddColumnSums(const Block& block, const int32_t* sums) const {
    if (!integers() || run_.left_zero_points->zero()) return;
    int32_t* totals = column_sums() + block.column;
    for (int64_t c = 0; c < block.columns; ++c) totals[c] += sums[c];
  }

  absl::Status MultiplyBlock(const Block& block, const LeftRows& left, const Right& right,
                             MultiplyFunction multiply) {
    std::byte* sums = Part(gemm_.parts_.sums) + SumsOffset(block);
    GemmBlock work{.left = left,
                   .right = right.panels,
                   .unpacked = right.unpacked,
                   .column_scales = is_scaled() ? column_scales() + block.column : nullptr,
                   .sums_stride = sums_stride_,
                   .earlier = depth_.begin > 0 && !gemm_.wide_ ? sums : nullptr,
                   .sums = sums,
                   .next_panel = right.next,
                   .scratch = Part(gemm_.parts_.kernel)};
    if (gemm_.wide_) {
      multiply(work);
      return AddWide(block, sums);
    }
    if (!last_depth_block()) {
      multiply(work);
      return absl::OkStatus();
    }
    return Write(block, [&](BlockOutput& output) {
      if (integers()) {
        SetCorrections(*run_.left_zero_points, *run_.right_zero_points,
                       {row_sums() + block.row, column_sums() + block.column, gemm_.depth_},
                       block.rows, block.columns, Part<int32_t>(gemm_.parts_.corrections), output);
      }
      work.output = &output;
      multiply(work);
    });
  }

  Block InResult(Block block) const {
    const bool beside = gemm_.problem_.side_by_side;
    block.row += left_.rows.first + (beside ? 0 : left_.batch * gemm_.rows_);
    block.column += first_column_ + (beside ? left_.batch * gemm_.columns_ : 0);
    return block;
  }

  absl::Status Write(const Block& block, absl::FunctionRef<void(BlockOutput&)> compute) const {
    return run_.writer.Write(InResult(block), worker_, Part(gemm_.parts_.result_staging), compute);
  }

  // Where int32 might overflow, each depth block's sums, which cannot, are corrected and added up
  // in wide integers.
  absl::Status AddWide(const Block& block, std::byte* sums) const {
    const int64_t width = kernel_.tile_columns;
    const auto sum = [&](int64_t r, int64_t c) -> int32_t& {
      return reinterpret_cast<int32_t*>(sums + c / width * sums_stride_)[r * width + c % width];
    };
    const auto total = [&](int64_t r, int64_t c) -> WideInt& {
      return Part<WideInt>(gemm_.parts_.wide_sums)[(block.row + r) * columns_ + block.column + c];
    };
    const int64_t first_column = InResult(block).column;
    for (int64_t r = 0; r < block.rows; ++r) {
      const WideInt za = (*run_.left_zero_points)[left_.rows.first + block.row + r];
      for (int64_t c = 0; c < block.columns; ++c) {
        const int64_t zb = (*run_.right_zero_points)[first_column + c];
        total(r, c) = (depth_.begin == 0 ? 0 : total(r, c)) + sum(r, c) -
                      zb * row_sums()[block.row + r] -
                      za * (column_sums()[block.column + c] - depth() * zb);
      }
    }
    if (!last_depth_block()) return absl::OkStatus();

    return Write(block, [&](BlockOutput& output) {
      // A bias may bring a sum back into range, so it is added before the check.
      const KernelStage* bias = nullptr;
      if (output.stage_count > 0 && output.stages->kind == StageKind::kAddChecked) {
        bias = output.stages++;
        --output.stage_count;
      }
      for (int64_t r = 0; r < block.rows; ++r) {
        for (int64_t c = 0; c < block.columns; ++c) {
          const WideInt value =
              total(r, c) + (bias == nullptr ? 0 : ListEntry(*bias, output, r, c));
          sum(r, c) = static_cast<int32_t>(value);
          if (sum(r, c) != value) *output.overflow = true;
        }
      }
      for (int64_t c = 0; c < block.columns; c += width) {
        gemm_.kernels_->finish(DType::kInt32, {sums + c / width * sums_stride_, sum_row_bytes_},
                               {0, block.rows, c, std::min(width, block.columns - c)}, output);
      }
    });
  }

  static int32_t ListEntry(const KernelStage& stage, const BlockOutput& output, int64_t r,
                           int64_t c) {
    const int64_t index = stage.along == Along::kRows      ? output.list_row + r
                          : stage.along == Along::kColumns ? output.list_column + c
                                                           : 0;
    return static_cast<const int32_t*>(stage.lists[0])[index];
  }

  const Gemm& gemm_;
  const RunState& run_;
  const GemmKernel& kernel_;
  int worker_;
  std::byte* scratch_;
  int64_t first_column_;
  int64_t columns_;
  int64_t right_batch_;
  LeftTask left_;
  EvenSplit row_blocks_;
  int64_t sum_row_bytes_;
  // The stride is an odd number of rows, so that panels do not share cache sets.
  int64_t sums_stride_;
  Interval depth_;
};

absl::StatusOr<PackedForm> Gemm::PackRight(const Operand& right, const Context& context,
                                           const WorkerScratch& workers) const {
  if (!keep_packed_ && !problem_.pack_right_once) return PackedForm();
  bool built = false;
  const auto build = [&](std::byte* to) {
    built = true;
    return WhileReading(right, [&] { return right_.Build(right.data, to, context, workers); });
  };
  std::byte* const once =
      problem_.pack_right_once ? context.scratch.data() + once_offset_ : nullptr;
  TW_ASSIGN_OR_RETURN(PackedForm form,
                      ObtainForm(right, right_.key(), right_.bytes(), once, build));
  if (built && form.keeper != nullptr && right.original != nullptr &&
      right_.source().reversible()) {
    right.original->Release(
        StorageBytes(problem_.right),
        [layout = right_, form](std::byte* storage) { layout.Unpack(form.data, storage); });
  }
  return form;
}

absl::Status Gemm::Run(absl::Span<const Operand> operands, Destination destination,
                       const Context& context) const {
  std::byte* scratch = context.scratch.data();
  const WorkerScratch workers{scratch + workers_offset_, parts_.bytes, workers_};
  RunState run{operands, context, &problem_.left_zero_points, &problem_.right_zero_points};
  std::vector<ZeroPoints> bound;
  auto* entries = reinterpret_cast<int32_t*>(scratch + zero_points_offset_);
  for (const ZeroPoints** points : {&run.left_zero_points, &run.right_zero_points}) {
    if (!(*points)->is_operand()) continue;
    bound.reserve(2);
    TW_ASSIGN_OR_RETURN(bound.emplace_back(), (*points)->Bind(operands, entries));
    *points = &bound.back();
    entries += bound.back().bound_entries();
  }
  TW_RETURN_IF_ERROR(writer_.Bind(operands, destination, scratch,
                                  std::min<int64_t>(sum_bound_, UINT32_MAX), run.writer));

  const Operand& right = operands[problem_.right_operand];
  TW_ASSIGN_OR_RETURN(run.packed, PackRight(right, context, workers));
  const auto multiply = [&] {
    return ParallelFor(context, partition_.count(), workers_, problem_.math,
                       [&](int64_t piece, int worker) {
                         return Task(*this, run, partition_[piece], worker, workers[worker]).Run();
                       });
  };
  return run.packed.data != nullptr ? multiply() : WhileReading(right, multiply);
}

}  // namespace tilewire
