// A checked convolution in the one form that all its algorithms take, and those algorithms.
#pragma once

#include <cstdint>
#include <memory>

#include "tilewire/engine/gemm/result_writer.h"
#include "tilewire/engine/gemm/zero_points.h"
#include "tilewire/engine/ops/operator.h"
#include "tilewire/engine/pack/image_window.h"
#include "tilewire/engine/runtime/cpu.h"

namespace tilewire {

inline constexpr int64_t kFloatBytes = sizeof(float);

// The places of two axes in ConvProblem::axes and in the image's shape.
inline constexpr int kHeight = 2;
inline constexpr int kWidth = 3;

// There are always three spatial axes, of which the leading ones may have length 1. The result's
// matrix has a row for each position and a column for each output channel, and is not empty.
struct ConvProblem {
  TensorSpec image;    // [batch, depth, height, width, channels]
  TensorSpec filters;  // [groups, outputs, depth, height, width, inputs]
  ImageWindow::Axes axes;
  int64_t groups;
  int64_t inputs;  // Channels in one group.
  int64_t outputs;
  ZeroPoints image_zero_point;
  ZeroPoints filter_zero_points;
  DType sums;
  Math math;

  int64_t taps() const { return axes[1].kernel * axes[2].kernel * axes[3].kernel; }
  int64_t depth() const { return taps() * inputs; }
  int64_t positions() const {
    return axes[0].output * axes[1].output * axes[2].output * axes[3].output;
  }
  // Padding holds the zero point, so it contributes nothing once the zero point is subtracted.
  uint8_t pad_byte() const { return static_cast<uint8_t>(image_zero_point[0]); }
  bool channels_adjacent() const {
    return image.view.is_strided() && image.view.strides().back() == 1;
  }
};

// The channelwise algorithm is for groups too narrow to fill a vector, which then spans several of
// them.
bool SuitsChannelwise(const ConvProblem& problem);
std::unique_ptr<const Operator> PlanChannelwise(const ConvProblem& problem, ResultWriter writer,
                                                const Cpu& cpu);

// The sliding algorithm is for channelwise problems that are plain depthwise, with adjacent
// channels and one of the usual widths of filter.
bool SuitsSliding(const ConvProblem& problem, Isa isa);
std::unique_ptr<const Operator> PlanSliding(const ConvProblem& problem, ResultWriter writer,
                                            const Cpu& cpu);

// The planar algorithm is for narrow groups where the image's rows are adjacent in memory. Unlike
// the others, its result's matrix has a row for each channel of each image, and a column for each
// position.
bool SuitsPlanar(const ConvProblem& problem);
std::unique_ptr<const Operator> PlanPlanar(const ConvProblem& problem, ResultWriter writer,
                                           const Cpu& cpu);

// The 3 x 3 algorithm is for planar problems that are plain depthwise, with 3 x 3 filters, one
// stride and padding of at most 1.
bool SuitsPlanar3x3(const ConvProblem& problem);
std::unique_ptr<const Operator> PlanPlanar3x3(const ConvProblem& problem, ResultWriter writer,
                                              const Cpu& cpu);

// The m of the F(m x m, 3 x 3) that should be fastest, or 0 if none applies or beats a plain
// product.
int ChooseWinogradTile(const ConvProblem& problem, Isa isa);
std::unique_ptr<const Operator> PlanWinograd(const ConvProblem& problem, int tile,
                                             ResultWriter writer, const Cpu& cpu);

}  // namespace tilewire
