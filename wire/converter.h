// Finds and runs tilewire-convert, the Python program that turns ONNX models into program files.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tilewire/wire/descriptor.h"

namespace tilewire::wire {

// Looks beside this process's own program, then in the Python environment that it was built or
// installed with, then on PATH.
absl::StatusOr<std::filesystem::path> FindConverter();

// What a run of the converter may take. 0 is no limit.
struct ConverterLimits {
  int64_t memory_bytes = 0;
  std::chrono::milliseconds time = {};
  // Beside either limit, this may be set. It is asked every few milliseconds, and a failure ends
  // the run.
  std::function<absl::Status()> check;
};

// Runs the converter with `options`, such as "--math=fast", and returns what it wrote, which by
// default is the program file. That has no name, so nothing is left behind however either process
// ends. A run beyond its time fails with DEADLINE_EXCEEDED, and one beyond its memory with
// RESOURCE_EXHAUSTED.
absl::StatusOr<Descriptor> RunConverter(const std::filesystem::path& converter,
                                        const std::string& model,
                                        std::span<const std::string> options = {},
                                        const ConverterLimits& limits = {});

}  // namespace tilewire::wire
