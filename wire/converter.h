// Finds and runs tilewire-convert, the Python program that turns ONNX models into program files.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/wire/descriptor.h"

namespace tilewire::wire {

// Looks beside this process's own program, then in ../venv/bin from there, then on PATH.
absl::StatusOr<std::filesystem::path> FindConverter();

// Runs the converter with `options`, such as "--math=fast", and returns the program file. That has
// no name, so nothing is left behind however either process ends.
absl::StatusOr<Descriptor> ConvertOnnx(const std::filesystem::path& converter,
                                       const std::string& model,
                                       std::span<const std::string> options = {});

}  // namespace tilewire::wire
