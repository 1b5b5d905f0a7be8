// Computes handles with OpenSSL's SHA-256.
#include "tilewire/wire/handle.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <bit>
#include <cstdint>
#include <new>
#include <tuple>

#include "absl/strings/escaping.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "tilewire/v1/program.pb.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::wire {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kTensorDomain = "tilewire.tensor.v1";
constexpr size_t kHandleDigits = size_t{2} * SHA256_DIGEST_LENGTH;

class HashingStream final : public google::protobuf::io::CopyingOutputStream {
 public:
  explicit HashingStream(Sha256& hash) : hash_(hash) {}

  bool Write(const void* buffer, int size) override {
    hash_.Update(std::span(static_cast<const std::byte*>(buffer), static_cast<size_t>(size)));
    return true;
  }

 private:
  Sha256& hash_;
};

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

std::string ProgramHandle(const v1::Program& program) {
  Sha256 hash;
  hash.Update("tilewire.program.v1");
  HashingStream hashing(hash);
  google::protobuf::io::CopyingOutputStreamAdaptor stream(&hashing);
  // Fields are written in the order of their numbers, and a program holds no map.
  std::ignore = program.SerializeToZeroCopyStream(&stream);
  std::ignore = stream.Flush();
  return hash.Finish();
}

bool IsHandle(std::string_view text) {
  return text.size() == kHandleDigits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace tilewire::wire
