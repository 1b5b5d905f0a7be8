// The shapes and the operands of a piece of work.
#include "tilewire/benchmarks/native/work.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>

namespace tilewire::bench {
namespace {

int64_t Count(const Lengths& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

int64_t Bytes(Type type, const Lengths& shape) {
  if (type == Type::kQ4) return Count(shape) / 32 * 18;
  if (type == Type::kInt8) return Count(shape);
  return Count(shape) * (type == Type::kBf16 ? 2 : 4);
}

Type FirstType(const Work& work) { return work.type == Type::kQ4 ? Type::kF32 : work.type; }

void Read(const std::string& path, const Memory& memory) {
  if (memory.size() == 0) return;
  if (!std::ifstream(path, std::ios::binary).read(memory.data<char>(), memory.size())) {
    throw std::runtime_error("cannot read " + path);
  }
}

// Random bits, but for the exponents of floats and of Q4_0's scales, which stay moderate.
void Randomize(Type type, const Memory& memory) {
  std::minstd_rand random;
  const std::span bytes(memory.data<uint8_t>(), memory.size());
  for (uint8_t& byte : bytes) byte = random();
  if (type == Type::kInt8) return;
  const size_t step = Bytes(type, {type == Type::kQ4 ? 32 : 1});
  for (size_t i = type == Type::kF32 ? 3 : 1; i < bytes.size(); i += step) {
    bytes[i] = (bytes[i] & 0x80) | 0x3e;
  }
}

}  // namespace

Lengths Work::OutputImage() const {
  Lengths lengths;
  for (const int64_t length : image) {
    lengths.push_back((length + 2 * pad() - dilation * (kernel - 1) - 1) / stride + 1);
  }
  return lengths;
}

Lengths Work::FirstShape() const {
  if (!conv) return batch == 1 ? Lengths{m, k} : Lengths{batch, m, k};
  Lengths shape = image;
  shape.insert(channels_last ? shape.end() : shape.begin(), channels);
  shape.insert(shape.begin(), batch);
  return shape;
}

Lengths Work::SecondShape() const {
  if (type == Type::kQ4) return {n, k};
  if (!conv) return batch == 1 ? Lengths{k, n} : Lengths{batch, k, n};
  Lengths shape = {outputs, channels / groups};
  shape.resize(2 + image.size(), kernel);
  return shape;
}

int64_t Work::ResultElements() const {
  return batch * (conv ? outputs * Count(OutputImage()) : m * n);
}

int64_t Work::Depth() const { return conv ? Count(SecondShape()) / outputs : k; }

Memory::Memory(int64_t bytes) : data_(nullptr, &std::free), size_(bytes) {
  constexpr int64_t kPage = 4096;
  const int64_t rounded = (bytes / kPage + 1) * kPage;
  data_.reset(std::aligned_alloc(kPage, rounded));
  if (data_ == nullptr) throw std::bad_alloc();
  if (bytes >= 4 << 20) madvise(data_.get(), rounded, MADV_HUGEPAGE);
  std::memset(data_.get(), 0, bytes);
}

Operands::Operands(const Work& work)
    : first(Bytes(FirstType(work), work.FirstShape())),
      second(Bytes(work.type, work.SecondShape())),
      bias(4 * work.outputs),
      scales(work.type == Type::kInt8 ? 4 * work.outputs : 0) {}

Operands LoadOperands(const Work& work, const std::string& folder) {
  Operands operands(work);
  Read(folder + "/first", operands.first);
  Read(folder + "/second", operands.second);
  Read(folder + "/bias", operands.bias);
  Read(folder + "/scales", operands.scales);
  return operands;
}

Operands RandomOperands(const Work& work) {
  Operands operands(work);
  Randomize(FirstType(work), operands.first);
  Randomize(work.type, operands.second);
  std::fill_n(operands.scales.data<float>(), operands.scales.size() / 4, 1e-4F);
  return operands;
}

}  // namespace tilewire::bench
