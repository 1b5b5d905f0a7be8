// Reads a file of tokens, certificates or keys.
#pragma once

#include <fstream>
#include <sstream>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/file_descriptor.h"

namespace tilewire::server {

// An error names the flag and the path, and shows nothing of the content.
inline absl::StatusOr<std::string> ReadCredentialFile(const char* flag, const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return Invalid(flag, ": cannot read ", path, ": ", LastSystemError());
  std::ostringstream content;
  content << file.rdbuf();
  if (content.view().find('\0') != std::string::npos) {
    return Invalid(flag, ": ", path, " is binary or UTF-16, and must be text in UTF-8");
  }
  return std::move(content).str();
}

}  // namespace tilewire::server
