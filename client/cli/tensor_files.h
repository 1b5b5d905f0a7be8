// Reads the files that hold tensors, by their extensions, and says which names can be written.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/client/tensor.h"

namespace tilewire::cli {

// Whether it is an .npz or .safetensors file, which holds tensors by name.
bool IsArchive(const std::string& path);

absl::StatusOr<std::vector<std::string>> ListArchive(const std::string& path);

// Takes ARCHIVE:NAME, an archive of one tensor, or else a .npy file.
absl::StatusOr<Tensor> ReadTensor(const std::string& source);

// Refuses a name whose extension promises another format than .npy.
absl::Status CheckOutputName(const std::string& path);

}  // namespace tilewire::cli
