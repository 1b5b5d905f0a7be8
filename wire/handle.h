// The handles of resident tensors and programs, which are hashes of their content.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/engine/tensor/shape.h"

struct evp_md_ctx_st;

namespace tilewire::v1 {
class Program;
}  // namespace tilewire::v1

namespace tilewire::wire {

// An incremental SHA-256.
class Sha256 {
 public:
  Sha256();

  void Update(std::span<const std::byte> bytes);
  void Update(std::string_view text) { Update(std::as_bytes(std::span(text))); }

  // Returns the hash as 64 lower-case hexadecimal digits. No Update may follow.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// A hash that has taken in everything but the row-major content: "tilewire.tensor.v1", the proto's
// Dtype number and the rank as uint32, and each length as uint64, all little-endian.
Sha256 StartTensorHandle(DType dtype, DimSpan shape);

std::string TensorHandle(DType dtype, DimSpan shape, std::span<const std::byte> content);

// A SHA-256 of "tilewire.program.v1" and the serialized message.
std::string ProgramHandle(const v1::Program& program);

// Whether the text has the form of a handle.
bool IsHandle(std::string_view text);

}  // namespace tilewire::wire
