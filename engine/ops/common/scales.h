// A quantization, checked against its tensor and put in the form that kernels take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "tilewire/engine/gemm/number_list.h"
#include "tilewire/engine/kernels/element_kernels.h"
#include "tilewire/engine/ops/common/cell_io.h"
#include "tilewire/engine/ops/common/row_tracer.h"
#include "tilewire/engine/tensor/quantization.h"

namespace tilewire {

enum class ScaleUse : uint8_t { kDequantize, kQuantize };

// One scale and one zero point for each index of an axis, or for the whole tensor.
class Scales {
 public:
  // Makes the scales for `operands[0]`, whose integers have `dtype`. Errors name the field within
  // `name`.
  static absl::StatusOr<Scales> Make(const char* name, const Quantization& quantization,
                                     absl::Span<const TensorSpec> operands, DType dtype,
                                     ScaleUse use);

  // The axis that the lists run along, which is unset for a single scale and zero point.
  std::optional<int> axis() const { return axis_; }
  int64_t count() const { return count_; }

  // Writes count() scales and count() zero points. Lists that are operands are checked here, and
  // the others by Make.
  absl::Status Write(absl::Span<const Operand> operands, float* scales, int32_t* zero_points) const;

 private:
  absl::Status Check(double scale, double zero_point) const;

  const char* name_ = "";
  NumberList scales_;
  NumberList zero_points_;
  std::optional<int> axis_;
  int64_t count_ = 1;
  DType dtype_ = DType::kInt8;
  IntegerRange range_ = {};
  ScaleUse use_ = ScaleUse::kDequantize;
};

struct OneScale {
  float scale = 1;
  int32_t zero_point = 0;

  ElementScales elements() const { return {&scale, &zero_point}; }
};

// Checks the quantization of an op that allows only one scale and one zero point.
absl::StatusOr<OneScale> ResolveOneScale(const char* name, const Quantization& quantization,
                                         DType dtype, ScaleUse use);

// Checks the operands of an op that takes x and the lists that its quantization names.
absl::Status CheckQuantizedOperands(absl::Span<const TensorSpec> operands,
                                    const Quantization& quantization);

// Traces the rows through the lists of scales and zero points.
bool TraceScales(const Quantization& quantization, RowTracer& rows);

// Spreads scales and zero points that run along an axis over the elements of cells.
class ScaleReader {
 public:
  // Makes a reader for the cells of a tensor of `shape`, permuted by `order`.
  ScaleReader(DimSpan shape, std::optional<int> axis, DimSpan order, int64_t capacity, Isa isa,
              ScratchLayout& scratch);

  ElementScales Read(const ElementScales& lists, const Cell& cell, std::byte* scratch) const;

 private:
  // The readers of the scales and of the zero points, or none if there is no axis.
  std::vector<CellIo> lists_;
};

}  // namespace tilewire
