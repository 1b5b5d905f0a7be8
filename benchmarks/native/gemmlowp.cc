// gemmlowp, which multiplies uint8 by uint8: the weights are shifted by 128, and an offset undoes
// it.
#include <gemmlowp/public/gemmlowp.h>

#include <memory>
#include <tuple>

#include "tilewire/benchmarks/native/peers.h"

namespace tilewire::bench {
namespace {

using gemmlowp::MapOrder;
using gemmlowp::MatrixMap;

template <MapOrder Order>
Job WithWeightsIn(const Task& task) {
  const auto m = static_cast<int>(task.work.m);
  const auto n = static_cast<int>(task.work.n);
  const auto k = static_cast<int>(task.work.k);
  const auto weights = std::make_shared<Memory>(task.operands.second.size());
  for (int64_t i = 0; i < task.work.batch; ++i) {
    const uint8_t* from = task.operands.second.data<uint8_t>() + i * k * n;
    const MatrixMap<uint8_t, Order> to(weights->data<uint8_t>() + i * k * n, k, n);
    for (int block = 0; block < n; block += 64) {
      for (int row = 0; row < k; ++row) {
        for (int column = block; column < std::min(block + 64, n); ++column) {
          to(row, column) = from[int64_t{row} * n + column] ^ 0x80;
        }
      }
    }
  }
  const auto context = std::make_shared<gemmlowp::GemmContext>();
  context->set_max_num_threads(task.work.threads);
  const auto run = [=] {
    for (int64_t i = 0; i < task.work.batch; ++i) {
      const MatrixMap<const uint8_t, MapOrder::RowMajor> a(
          task.operands.first.data<uint8_t>() + i * m * k, m, k);
      const MatrixMap<const uint8_t, Order> b(weights->data<uint8_t>() + i * k * n, k, n);
      MatrixMap<int32_t, MapOrder::RowMajor> c(reinterpret_cast<int32_t*>(task.result) + i * m * n,
                                               m, n);
      gemmlowp::GemmWithOutputPipeline<uint8_t, int32_t, gemmlowp::DefaultL8R8BitDepthParams>(
          context.get(), a, b, &c, 0, -128, std::tuple<>());
    }
  };
  return {run, gemmlowp::DefaultKernel<gemmlowp::DefaultL8R8BitDepthParams>().Name()};
}

}  // namespace

// It keeps no packed weights, but packs column-major ones fastest.
std::optional<Job> Gemmlowp(const Task& task) {
  if (task.work.conv || task.work.type != Type::kInt8) return std::nullopt;
  return task.work.resident ? WithWeightsIn<MapOrder::ColMajor>(task)
                            : WithWeightsIn<MapOrder::RowMajor>(task);
}

}  // namespace tilewire::bench
