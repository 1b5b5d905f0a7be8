// The Open Inference Protocol's names for element types.
#pragma once

#include <array>
#include <cstddef>

#include "tilewire/engine/tensor/dtype.h"

namespace tilewire::server {

// Block formats have none, and go by our own, which no client takes.
inline const char* DatatypeOf(DType dtype) {
  constexpr std::array kNames = {"FP32",   "FP64",  "FP16",   "BF16",  "INT8",   "UINT8", "INT16",
                                 "UINT16", "INT32", "UINT32", "INT64", "UINT64", "BOOL"};
  static_assert(kNames.size() == static_cast<size_t>(DType::kQ8_0));
  return IsBlockFormat(dtype) ? Name(dtype) : kNames[static_cast<size_t>(dtype)];
}

}  // namespace tilewire::server
