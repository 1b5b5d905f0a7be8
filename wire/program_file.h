// The bytes of a program file, which SavedProgram describes in program.proto.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/engine/tensor/shape.h"
#include "tilewire/v1/program.pb.h"

namespace tilewire::wire {

struct SavedWeight {
  std::string handle;
  DType dtype;
  Dims shape;
  std::span<const std::byte> bytes;  // Row-major.
};

struct ProgramFile {
  uint32_t version = 0;
  v1::Program program;
  std::string checksum;  // For LoadProgramRequest. Version 1 has none.
  std::vector<SavedWeight> weights;
  std::vector<v1::Input> outputs;  // Only the converter declares them.
};

// Checks all that the file's version allows, which from version 2 is every byte. The weights point
// into `file`, and from version 2 each starts a multiple of 64 bytes into it.
absl::StatusOr<ProgramFile> ParseProgramFile(std::span<const std::byte> file);

// The parts of a file of the current version, in order. They point at the weights and into `front`,
// which is given all that comes before those.
std::vector<std::span<const std::byte>> EncodeProgramFile(const v1::Program& program,
                                                          std::span<const SavedWeight> weights,
                                                          std::string& front);

}  // namespace tilewire::wire
