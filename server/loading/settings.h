// Reads a model's settings from a file in the form of Triton's config.pbtxt.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/output/math.h"

namespace tilewire::server {

// Each is an entry of the file's `parameters`, as in
//
//   parameters { key: "math" value { string_value: "fast" } }
struct ModelSettings {
  std::optional<Math> math;
  // The entry "shape" holds these with spaces between them, each as the converter's --shape takes
  // it.
  std::vector<std::string> shapes;

  // The file's other fields and parameters.
  std::set<std::string> ignored;
  // Why the whole file is ignored, if it is.
  std::string unreadable;
};

// A file that is missing or malformed gives the defaults. Only a bad value of a setting fails.
absl::StatusOr<ModelSettings> ReadSettings(const std::filesystem::path& file);

}  // namespace tilewire::server
