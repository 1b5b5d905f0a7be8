// The fuzz targets. Each takes any bytes, returns whether the product accepted what it made of
// them, and throws std::logic_error if the product broke a promise.
#pragma once

#include <cstdint>
#include <span>

namespace tilewire::fuzz {

using Bytes = std::span<const uint8_t>;

// How often the targets have checked results that came by paths which small, lone calls never take.
struct Reached {
  int shared_memory = 0;
  int batches = 0;
  int threads = 0;
  int strassen = 0;
};
inline Reached reached;

// One call, from its serialized form to its result, at times in shared memory or on several
// threads.
bool FuzzRequest(Bytes bytes);
// A chain of view steps, read by the engine and by plain index arithmetic.
bool FuzzView(Bytes bytes);
// A graph of ops: explained, loaded and run.
bool FuzzProgram(Bytes bytes);
// Concurrent calls on the same weights, which must get the bits that each gets alone.
bool FuzzBatch(Bytes bytes);
// A product by Strassen's algorithm, which on small whole numbers must equal the plain one.
bool FuzzStrassen(Bytes bytes);
// An Execute call, whose chunks may be lost, repeated, reordered or damaged.
bool FuzzStream(Bytes bytes);
// A call of the Open Inference Protocol, as gRPC carries it.
bool FuzzInference(Bytes bytes);
// The bytes of an HTTP connection, with JSON and binary tensors.
bool FuzzHttp(Bytes bytes);
// A .npy file.
bool FuzzNpy(Bytes bytes);

}  // namespace tilewire::fuzz
