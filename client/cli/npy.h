// Reads and writes NumPy's .npy files.
//
// The format has no name for bfloat16, which is stored as two-byte records ("V2") as ml_dtypes
// does. A block format is written as uint8 [N, bytes in a row], as the gguf package holds it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/client/internal/files.h"
#include "tilewire/client/tensor.h"

namespace tilewire::cli {

// The tensor points into `file`, which `owner` keeps alive, unless its bytes had to be swapped or
// aligned.
absl::StatusOr<Tensor> ParseNpy(std::span<const std::byte> file,
                                std::shared_ptr<const void> owner = nullptr);

// The path to read for one on the command line, where "-" is standard input. That serves only once.
absl::StatusOr<std::string> InputPath(const std::string& path);

// Errors name the path, which may be "-".
absl::StatusOr<Tensor> ReadNpy(const std::string& path);

// Keeps Fortran order. A tiled tensor is written as its tiles. "-" is standard output.
absl::StatusOr<internal::StagedFile> StageNpy(const std::string& path, const Tensor& tensor);

}  // namespace tilewire::cli
