// Finds the models in a folder, by the names of their files.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/server/telemetry/model_activity.h"

namespace tilewire::server {

struct ModelSource {
  bool operator==(const ModelSource&) const = default;

  std::filesystem::path file;
  std::filesystem::path settings;  // It need not exist.
};

struct FolderContent {
  std::map<ModelId, ModelSource> models;
  // What looks like a model but is not served, and why.
  std::set<std::string> remarks;
};

// These give a model, whose file may also end in .tw:
//
//   NAME.onnx                  version 1, with NAME.pbtxt
//   NAME/model.onnx            version 1, with NAME/config.pbtxt
//   NAME/VERSION/model.onnx    with NAME/config.pbtxt
//
// In a folder, a lone model may have any name. Names that start with a dot are passed over.
absl::StatusOr<FolderContent> ScanFolder(const std::filesystem::path& folder);

bool IsOnnx(const std::filesystem::path& file);

}  // namespace tilewire::server
