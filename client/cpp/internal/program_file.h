// Reads and writes the file that SavedProgram describes in program.proto.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/client/internal/request.h"

namespace tilewire::internal {

// Errors name the path.
absl::StatusOr<ProgramSource> ReadProgramFile(const std::string& path);

// The weights are row-major, each under its handle.
absl::Status WriteProgramFile(const std::string& path, const v1::Program& program,
                              const std::map<std::string, Tensor>& weights);

}  // namespace tilewire::internal
