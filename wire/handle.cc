// Computes handles with OpenSSL's SHA-256.
#include "tilewire/wire/handle.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <bit>
#include <cstdint>
#include <new>

#include "absl/strings/escaping.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::wire {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kTensorDomain = "tilewire.tensor.v1";
constexpr size_t kHandleDigits = size_t{2} * SHA256_DIGEST_LENGTH;

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    throw std::bad_alloc();
  }
}

void Sha256::Update(std::span<const std::byte> bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Sha256::Finish() {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

Sha256 StartTensorHandle(DType dtype, DimSpan shape) {
  const std::array<uint32_t, 2> header = {static_cast<uint32_t>(ToProto(dtype)),
                                          static_cast<uint32_t>(shape.size())};
  Sha256 hash;
  hash.Update(kTensorDomain);
  hash.Update(std::as_bytes(std::span(header)));
  hash.Update(std::as_bytes(std::span(shape.data(), shape.size())));
  return hash;
}

std::string TensorHandle(DType dtype, DimSpan shape, std::span<const std::byte> content) {
  Sha256 hash = StartTensorHandle(dtype, shape);
  hash.Update(content);
  return hash.Finish();
}

bool IsHandle(std::string_view text) {
  return text.size() == kHandleDigits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace tilewire::wire
