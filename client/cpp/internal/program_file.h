// Reads and writes the file that SavedProgram describes in program.proto.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/client/internal/request.h"

namespace tilewire::internal {

// Errors name the path.
absl::StatusOr<ProgramSource> ReadProgramFile(const std::string& path);

// The weights are row-major.
absl::Status WriteProgramFile(const std::string& path, const v1::Program& program,
                              std::span<const Tensor> weights);

}  // namespace tilewire::internal
