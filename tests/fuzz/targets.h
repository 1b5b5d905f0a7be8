// The fuzz targets. Each takes any bytes, returns whether the product accepted what it made of
// them, and throws std::logic_error if the product broke a promise.
#pragma once

#include <cstdint>
#include <span>

namespace tilewire::fuzz {

using Bytes = std::span<const uint8_t>;

// One call, from its serialized form to its result.
bool FuzzRequest(Bytes bytes);
// A chain of view steps, read by the engine and by plain index arithmetic.
bool FuzzView(Bytes bytes);
// A graph of ops: explained, loaded and run.
bool FuzzProgram(Bytes bytes);
// An Execute call, whose chunks may be lost, repeated, reordered or damaged.
bool FuzzStream(Bytes bytes);
// A .npy file.
bool FuzzNpy(Bytes bytes);

}  // namespace tilewire::fuzz
