// Reads a program file into a model.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "tilewire/server/models/model.h"

namespace tilewire::server {

// It checks every byte, and keeps a copy, so the file may change afterwards. `math` takes the place
// of the file's. The model's outputs are filled in only if the file declares them.
absl::StatusOr<std::shared_ptr<Model>> ReadModel(const std::filesystem::path& file,
                                                 std::optional<Math> math, Call& call);

}  // namespace tilewire::server
