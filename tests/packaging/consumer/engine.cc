// Multiplies two matrices in this process.
#include <cstddef>
#include <iostream>

#include "tilewire/engine/ops/matmul.h"
#include "tilewire/engine/runtime/buffer.h"

int main() {
  const float a[] = {1, 2, 3, 4};
  const float b[] = {5, 6, 7, 8};
  float c[4];

  const tilewire::TensorSpec matrix{tilewire::DType::kFloat32, tilewire::View({2, 2})};
  const auto plan =
      tilewire::PlanMatMul({matrix, matrix}, {}, tilewire::RowMajorLayout{}, tilewire::DetectCpu())
          .value();
  const auto scratch = tilewire::Buffer::Allocate(plan->info().scratch_bytes).value();
  const absl::Status status =
      plan->Run({{reinterpret_cast<const std::byte*>(a)}, {reinterpret_cast<const std::byte*>(b)}},
                {reinterpret_cast<std::byte*>(c)}, {.scratch = scratch.span()});
  if (!status.ok()) {
    std::cerr << status << '\n';
    return 1;
  }
  for (const float value : c) std::cout << value << ' ';
}
