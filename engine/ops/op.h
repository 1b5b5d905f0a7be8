// The list of ops. Each op's own header says which operands it takes and which results it gives.
#pragma once

#include <variant>

#include "absl/types/span.h"
#include "tilewire/engine/ops/arange/arange.h"
#include "tilewire/engine/ops/astype/astype.h"
#include "tilewire/engine/ops/attention/attention.h"
#include "tilewire/engine/ops/binary.h"
#include "tilewire/engine/ops/concat.h"
#include "tilewire/engine/ops/conv.h"
#include "tilewire/engine/ops/conv_transpose.h"
#include "tilewire/engine/ops/cumsum/cumsum.h"
#include "tilewire/engine/ops/einsum/einsum.h"
#include "tilewire/engine/ops/indexing/indexing.h"
#include "tilewire/engine/ops/layer_norm.h"
#include "tilewire/engine/ops/map.h"
#include "tilewire/engine/ops/materialize.h"
#include "tilewire/engine/ops/matmul.h"
#include "tilewire/engine/ops/norm/norms.h"
#include "tilewire/engine/ops/pairwise/pairwise.h"
#include "tilewire/engine/ops/pool.h"
#include "tilewire/engine/ops/quantize.h"
#include "tilewire/engine/ops/reduce/reduce.h"
#include "tilewire/engine/ops/resize/resize.h"
#include "tilewire/engine/ops/rotary/rotary.h"
#include "tilewire/engine/ops/softmax.h"
#include "tilewire/engine/ops/tile_pack.h"
#include "tilewire/engine/ops/top_k.h"
#include "tilewire/engine/ops/triangle/triangle.h"
#include "tilewire/engine/ops/unary/unary.h"
#include "tilewire/engine/ops/where/where.h"

namespace tilewire {

using Op = std::variant<
    MatMulOptions, ConvOptions, PackOptions, UnpackOptions, MaterializeOptions, QuantizeOptions,
    DequantizeOptions, RequantizeOptions, ConvTransposeOptions, BinaryOptions, MapOptions,
    PoolOptions, ConcatOptions, SoftmaxOptions, LayerNormOptions, TopKOptions, UnaryOptions,
    ReduceOptions, ArangeOptions, PairwiseOptions, WhereOptions, AsTypeOptions, ArgReduceOptions,
    CumSumOptions, TriangleOptions, GatherOptions, GatherElementsOptions, GatherNdOptions,
    ScatterElementsOptions, ScatterNdOptions, LogSoftmaxOptions, RmsNormOptions, GroupNormOptions,
    LpNormOptions, ResizeOptions, EinsumOptions, AttentionOptions, RotaryOptions>;

// Returns the op's name: "matmul", "reduce_max" and so on.
const char* Name(const Op& op);

// Every op with its default options. A family has an entry for each of its functions.
absl::Span<const Op> AllOps();

}  // namespace tilewire
