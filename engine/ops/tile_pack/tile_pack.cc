#include "tilewire/engine/ops/tile_pack.h"

#include <algorithm>

#include "tilewire/engine/ops/common/cell_operator.h"
#include "tilewire/engine/ops/common/definition.h"
#include "tilewire/engine/ops/copy.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

absl::Status CheckHasElements(const TensorSpec& x) {
  if (!IsBlockFormat(x.dtype)) return absl::OkStatus();
  return Invalid("x is ", Name(x.dtype), ", which cannot be tiled; dequantize it first");
}

// The tiling that gave `stored`, which has at least four axes.
Tiling TilingOf(DimSpan stored, const UnpackOptions& options) {
  const DimSpan last = stored.last(4);
  const int outer = options.transpose_outer ? 1 : 0;
  const int inner = options.transpose_inner ? 1 : 0;
  return {.rows = last[2 + inner],
          .columns = last[3 - inner],
          .transpose_inner = options.transpose_inner,
          .transpose_outer = options.transpose_outer,
          .outer_shape = {last[outer], last[1 - outer]}};
}

OperatorOr CopyView(const char* algorithm, const TensorSpec& source, const ResultLayout& layout,
                    const Cpu& cpu) {
  TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(source.dtype, source.shape(), layout));
  return PlanCopy(algorithm, {&source, 1}, 0, result, result.tensor, cpu);
}

}  // namespace

OperatorOr PlanPack(absl::Span<const TensorSpec> operands, const PackOptions& options,
                    const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHasElements(x));
  TW_RETURN_IF_ERROR(Annotate(EncodeScalar(options.pad_value, x.dtype).status(), "pad_value"));
  TW_ASSIGN_OR_RETURN(const View tiles, x.view.Tile(options.tiling, options.pad_value));
  return CopyView("tile_pack", {x.dtype, tiles}, layout, cpu);
}

OperatorOr PlanUnpack(absl::Span<const TensorSpec> operands, const UnpackOptions& options,
                      const ResultLayout& layout, const Cpu& cpu) {
  TW_RETURN_IF_ERROR(CheckOperands(operands, {"x"}));
  const TensorSpec& x = operands[0];
  TW_RETURN_IF_ERROR(CheckHasElements(x));
  const Dims& shape = options.shape;
  if (shape.size() < 2 || x.shape().size() != shape.size() + 2 ||
      !std::equal(shape.begin(), shape.end() - 2, x.shape().begin())) {
    return Invalid("x is ", ToString(x.shape()), ", which is no tiling of shape ", ToString(shape));
  }
  TW_ASSIGN_OR_RETURN(const View matrix, x.view.Untile(shape, TilingOf(x.shape(), options)));
  return CopyView("tile_unpack", {x.dtype, matrix}, layout, cpu);
}

constinit const OpDefinition<PackOptions> PackOptions::kDefinition = {
    .name = {"pack", "Cuts the last two axes into tiles."},
    .fields = [](PackOptions& op) -> Fields {
      return {{"x"}, {"tiling", &op.tiling, kRequired}, {"pad_value", &op.pad_value}};
    },
    .plan = PlanPack,
    .trace_rows = [](const PackOptions&,
                     RowTracer& rows) { return rows.axis() < rows.rank() - 4 && rows.InPlace(); },
};

// An unpack states its whole shape, so it serves only one number of rows.
constinit const OpDefinition<UnpackOptions> UnpackOptions::kDefinition = {
    .name = {"unpack", "Puts tiles together again, as a tensor of `shape`."},
    .fields = [](UnpackOptions& op) -> Fields {
      return {{"x"},
              {"shape", &op.shape, kRequired},
              {"transpose_inner", &op.transpose_inner},
              {"transpose_outer", &op.transpose_outer}};
    },
    .plan = PlanUnpack,
};

}  // namespace tilewire
