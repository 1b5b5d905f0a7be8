#include "tilewire/server/loading/folder.h"

#include <simdjson.h>

#include <algorithm>
#include <functional>
#include <system_error>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::server {
namespace {

namespace fs = std::filesystem;

bool IsSaved(const fs::path& file) {
  return absl::AsciiStrToLower(file.extension().string()) == ".tw";
}

// A link that leads nowhere is neither a file nor a folder.
bool IsFolder(const fs::path& path) {
  std::error_code missing;
  return fs::is_directory(path, missing);
}

bool IsModelFile(const fs::path& path) {
  std::error_code missing;
  return (IsOnnx(path) || IsSaved(path)) && fs::is_regular_file(path, missing);
}

// A name travels in protobuf's strings, in JSON and in labels.
bool IsServableName(const std::string& name) {
  return simdjson::validate_utf8(name) && std::ranges::none_of(name, absl::ascii_iscntrl);
}

// Saved programs come first, and then folders, since that is the order in which they claim a name.
absl::StatusOr<std::vector<fs::path>> ListVisible(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != end(next);
       next.increment(error)) {
    if (!next->path().filename().string().starts_with('.')) paths.push_back(next->path());
  }
  if (error) return Invalid("cannot read ", folder.string(), ": ", error.message());
  std::ranges::sort(paths, {}, [](const fs::path& path) {
    return std::tuple(!IsSaved(path), IsOnnx(path), path);
  });
  return paths;
}

class Scanner {
 public:
  absl::StatusOr<FolderContent> Scan(const fs::path& folder) && {
    TW_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListVisible(folder));
    for (const fs::path& path : paths) {
      if (IsModelFile(path)) {
        Add({path.stem(), 1}, {path, fs::path(path).replace_extension(".pbtxt")});
      } else if (IsFolder(path)) {
        AddVersions(path);
      }
    }
    return std::move(content_);
  }

 private:
  std::vector<fs::path> List(const fs::path& folder) {
    absl::StatusOr<std::vector<fs::path>> paths = ListVisible(folder);
    // A volume's root has this folder, which only root can read.
    if (!paths.ok() && folder.filename() != "lost+found")
      content_.remarks.emplace(paths.status().message());
    return std::move(paths).value_or(std::vector<fs::path>());
  }

  void AddVersions(const fs::path& folder) {
    const std::vector<fs::path> paths = List(folder);
    for (const fs::path& path : paths) {
      const std::string digits = path.filename();
      int64_t version = 0;
      if (!std::ranges::all_of(digits, absl::ascii_isdigit) || !IsFolder(path)) continue;
      if (digits.starts_with('0') || !absl::SimpleAtoi(digits, &version)) {
        Remark(path, "a version is a whole number from 1, without leading zeros");
      } else {
        AddVersion({folder.filename(), version}, List(path), folder);
      }
    }
    AddVersion({folder.filename(), 1}, paths, folder);
  }

  void AddVersion(const ModelId& id, std::vector<fs::path> paths, const fs::path& folder) {
    // Triton lets model.onnx be a folder, which holds the model beside its external weights.
    for (fs::path& path : paths) {
      if (path.filename() == "model.onnx" && IsFolder(path)) path /= "model.onnx";
    }
    std::erase_if(paths, std::not_fn(IsModelFile));
    for (const fs::path& path : paths) {
      if (path.stem() == "model" || paths.size() == 1) {
        Add(id, {path, folder / "config.pbtxt"});
      } else {
        Remark(path, "of several in a folder, only the one called model.onnx or model.tw is");
      }
    }
  }

  void Add(const ModelId& id, const ModelSource& source) {
    if (!IsServableName(id.name)) return Remark(source.file, "its name is not printable UTF-8");
    const auto [first, is_new] = content_.models.emplace(id, source);
    if (!is_new)
      Remark(source.file, first->second.file.string() + " has the same name and version");
  }

  void Remark(const fs::path& path, const std::string& why) {
    content_.remarks.insert(path.string() + " is not served: " + why);
  }

  FolderContent content_;
};

}  // namespace

bool IsOnnx(const fs::path& file) {
  return absl::AsciiStrToLower(file.extension().string()) == ".onnx";
}

absl::StatusOr<FolderContent> ScanFolder(const fs::path& folder) { return Scanner().Scan(folder); }

}  // namespace tilewire::server
