// Winograd's form of the algorithm: seven products of quarters and fifteen additions, half of which
// ride on the products' output pipelines. The products are planned as any other, so they recurse
// for as long as they are large enough.
#include "tilewire/engine/ops/strassen.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "tilewire/engine/ops/map.h"
#include "tilewire/engine/output/stage_facts.h"
#include "tilewire/engine/runtime/scratch.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// With shorter quarters, the additions cost more in memory traffic than the eighth product would.
constexpr int64_t kMinHalf = 1000;
// The temporaries are about as large as the operands, so this limit bounds them too.
constexpr int64_t kMaxMatrixElements = int64_t{1} << 27;

// Where a matrix lies: in an operand, in the result, or in the scratch.
enum class Home : uint8_t { kA, kB, kResult, kScratch };

struct Place {
  Home home;
  View view;
};

struct Addend {
  const Place& place;
  double factor = 1;
};

class Strassen final : public Operator {
 public:
  absl::Status Plan(absl::Span<const TensorSpec> operands, const MatMulOptions& options,
                    const ResultLayout& layout, const Cpu& cpu);

  const OperatorInfo& info() const override { return info_; }
  absl::Status Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                   const Context& context) const override;

 private:
  struct Part {
    std::unique_ptr<const Operator> op;
    std::vector<Home> inputs;
    Home output;
  };

  Place Temporary(int64_t rows, int64_t columns);
  // out = the product of `factors`, or the one factor, plus the addends.
  absl::Status Add(const Place& out, std::vector<Place> factors, std::vector<Addend> addends = {});
  absl::Status AddQuarters(const Place& a, const Place& b, const Place& c);
  void Include(const Operator& op);

  Cpu cpu_;
  std::vector<Part> parts_;
  // Takes the product from the scratch through the caller's stages, if there are any.
  std::unique_ptr<const Operator> finish_;
  ScratchLayout temporaries_;
  int64_t part_scratch_bytes_ = 0;
  OperatorInfo info_{.algorithm = "strassen", .mixes_rows = true};
};

Place Quarter(const Place& whole, int64_t row, int64_t column) {
  const int64_t rows = whole.view.shape()[0] / 2;
  const int64_t columns = whole.view.shape()[1] / 2;
  return {whole.home, *whole.view.Slice({{row * rows, (row + 1) * rows},
                                         {column * columns, (column + 1) * columns}})};
}

Place Strassen::Temporary(int64_t rows, int64_t columns) {
  // The odd number of cache lines keeps rows apart in the caches.
  const int64_t pitch = RoundUp(columns, 32) + 16;
  const int64_t offset = temporaries_.Add(sizeof(float), rows * pitch) / int64_t{sizeof(float)};
  return {Home::kScratch, *View::Strided({rows, columns}, {pitch, 1}, offset)};
}

void Strassen::Include(const Operator& op) {
  part_scratch_bytes_ = std::max(part_scratch_bytes_, op.info().scratch_bytes);
  info_.threads = std::max(info_.threads, op.info().threads);
}

absl::Status Strassen::Add(const Place& out, std::vector<Place> factors,
                           std::vector<Addend> addends) {
  const bool product = factors.size() == 2;
  std::vector<Stage> stages;
  for (const Addend& addend : addends) {
    stages.emplace_back(AddStage{static_cast<int>(factors.size()), addend.factor});
    factors.push_back(addend.place);
  }
  Part part{.output = out.home};
  std::vector<TensorSpec> specs;
  for (const Place& place : factors) {
    specs.push_back({DType::kFloat32, place.view});
    part.inputs.push_back(place.home);
  }
  const StridedLayout layout{out.view.strides(), out.view.offset()};
  TW_ASSIGN_OR_RETURN(
      part.op, product ? PlanMatMul(specs, {.stages = stages, .math = Math::kFast}, layout, cpu_)
                       : PlanMap(specs, {stages}, layout, cpu_));
  Include(*part.op);
  parts_.push_back(std::move(part));
  return absl::OkStatus();
}

absl::Status Strassen::AddQuarters(const Place& a, const Place& b, const Place& c) {
  const auto quarters = [](const Place& whole) {
    return std::array{Quarter(whole, 0, 0), Quarter(whole, 0, 1), Quarter(whole, 1, 0),
                      Quarter(whole, 1, 1)};
  };
  const auto [a11, a12, a21, a22] = quarters(a);
  const auto [b11, b12, b21, b22] = quarters(b);
  const auto [c11, c12, c21, c22] = quarters(c);
  const auto like = [&](const Place& place) {
    return Temporary(place.view.shape()[0], place.view.shape()[1]);
  };
  // No op may write what it reads, so each kind of temporary comes twice.
  const Place s = like(a11);
  const Place s2 = like(a11);
  const Place t = like(b11);
  const Place t2 = like(b11);
  const Place p = like(c11);
  const Place u = like(c11);
  const Place v = like(c11);
  for (const absl::Status& status : {
           Add(p, {a11, b11}),
           Add(c11, {a12, b21}, {{p}}),
           Add(s, {a21}, {{a22}}),
           Add(t, {b12}, {{b11, -1}}),
           Add(v, {s, t}),
           Add(s2, {s}, {{a11, -1}}),
           Add(t2, {b22}, {{t, -1}}),
           Add(u, {s2, t2}, {{p}}),
           Add(s, {a12}, {{s2, -1}}),
           Add(c12, {s, b22}, {{u}, {v}}),
           Add(s, {a11}, {{a21, -1}}),
           Add(t, {b22}, {{b12, -1}}),
           Add(p, {s, t}, {{u}}),
           Add(t, {b21}, {{t2, -1}}),
           Add(c21, {a22, t}, {{p}}),
           Add(c22, {p}, {{v}}),
       }) {
    TW_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status Strassen::Plan(absl::Span<const TensorSpec> operands, const MatMulOptions& options,
                            const ResultLayout& layout, const Cpu& cpu) {
  cpu_ = cpu;
  const Dims shape = {operands[0].shape()[0], operands[1].shape()[1]};
  TW_ASSIGN_OR_RETURN(ResultSpec result, LayOut(DType::kFloat32, shape, layout));
  Place c{Home::kResult, result.tensor.view};
  if (!options.stages.empty() || !c.view.is_strided() || result.tile_padding) {
    c = Temporary(shape[0], shape[1]);
    std::vector<TensorSpec> specs(operands.begin(), operands.end());
    specs.insert(specs.begin(), {DType::kFloat32, c.view});
    MapOptions map{options.stages};
    for (Stage& stage : map.stages) {
      for (const auto& tensor : TensorsOf(stage)) ++*tensor.position;
    }
    TW_ASSIGN_OR_RETURN(finish_, PlanMap(specs, map, layout, cpu));
    Include(*finish_);
    result = finish_->info().results[0];
  }
  TW_RETURN_IF_ERROR(AddQuarters({Home::kA, operands[0].view}, {Home::kB, operands[1].view}, c));
  info_.results = {std::move(result)};
  info_.scratch_bytes = temporaries_.bytes() + part_scratch_bytes_;
  info_.operations = SaturatingProduct(2 * ElementCount(shape), operands[0].shape()[1]);
  return absl::OkStatus();
}

absl::Status Strassen::Run(absl::Span<const Operand> operands, absl::Span<std::byte* const> results,
                           const Context& context) const {
  std::byte* temporaries = context.scratch.data();
  Context inner = context;
  inner.scratch = context.scratch.subspan(temporaries_.bytes());
  const std::array<const std::byte*, 4> homes = {operands[0].data, operands[1].data, results[0],
                                                 temporaries};
  std::vector<Operand> inputs;
  for (const Part& part : parts_) {
    inputs.clear();
    for (const Home home : part.inputs) inputs.push_back({homes[static_cast<size_t>(home)]});
    TW_RETURN_IF_ERROR(
        part.op->Run(inputs, {part.output == Home::kResult ? results[0] : temporaries}, inner));
  }
  if (finish_ == nullptr) return absl::OkStatus();
  inputs.assign({Operand{temporaries}});
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  return finish_->Run(inputs, results, inner);
}

}  // namespace

bool SuitsStrassen(absl::Span<const TensorSpec> operands, const MatMulOptions& options) {
  const auto halves = [](const TensorSpec& spec) {
    return spec.dtype == DType::kFloat32 && spec.rank() == 2 && spec.view.is_strided() &&
           spec.view.size() <= kMaxMatrixElements &&
           std::ranges::all_of(spec.shape(), [](int64_t length) {
             return length % 2 == 0 && length >= 2 * kMinHalf;
           });
  };
  return options.math == Math::kFast && halves(operands[0]) && halves(operands[1]) &&
         operands[0].shape()[0] * operands[1].shape()[1] <= kMaxMatrixElements;
}

OperatorOr PlanStrassen(absl::Span<const TensorSpec> operands, const MatMulOptions& options,
                        const ResultLayout& layout, const Cpu& cpu) {
  auto op = std::make_unique<Strassen>();
  TW_RETURN_IF_ERROR(op->Plan(operands, options, layout, cpu));
  return op;
}

}  // namespace tilewire
