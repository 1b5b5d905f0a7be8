// Reads and checks credentials with OpenSSL.
#include "tilewire/server/rpc/access.h"

#include <openssl/crypto.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/base/file_descriptor.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::server {
namespace {

absl::StatusOr<std::string> ReadFile(const char* flag, const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return Invalid(flag, ": cannot read ", path, ": ", LastSystemError());
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

// Digests have one length, so comparing them does not show a token's.
std::string DigestOf(std::string_view token) {
  wire::Sha256 hash;
  hash.Update(token);
  return hash.Finish();
}

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Null if the text holds no such object. An encrypted key counts as none.
template <typename T>
Owned<T> ParsePem(const std::string& text, T* (*read)(BIO*, T**, pem_password_cb*, void*),
                  void (*release)(T*)) {
  const Owned<BIO> source(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree);
  return {read(source.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr), release};
}

}  // namespace

absl::StatusOr<Tokens> Tokens::Read(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const std::string content, ReadFile("--token-file", path));
  Tokens tokens;
  tokens.tenants_.clear();
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(content, '\n')) {
    const std::string where = absl::StrCat("--token-file: line ", ++number, " of ", path);
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty() || words.front().starts_with('#')) continue;
    if (words.size() > 2) return Invalid(where, ": expected TOKEN or TENANT TOKEN");
    TW_RETURN_IF_ERROR(
        Annotate(tokens.Add(words.size() == 2 ? words.front() : "default", words.back()), where));
  }
  if (!tokens.required()) return Invalid("--token-file: ", path, " holds no token");
  return tokens;
}

absl::Status Tokens::Add(const std::string& tenant, const std::string& token) {
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid("a token must be printable ASCII, or no header could carry it");
  }
  const auto id = static_cast<TenantId>(std::ranges::find(tenants_, tenant) - tenants_.begin());
  if (id == tenant_count()) tenants_.push_back(tenant);
  const std::string digest = DigestOf(token);
  const auto same = std::ranges::find(tokens_, digest, &Token::digest);
  if (same != tokens_.end() && same->tenant != id) {
    return Invalid("the token already belongs to another tenant");
  }
  tokens_.push_back({digest, id});
  return absl::OkStatus();
}

const std::string& Tokens::NameOf(TenantId tenant) const {
  return tenants_.at(static_cast<size_t>(tenant));
}

absl::StatusOr<TenantId> Tokens::Authenticate(std::string_view authorization) const {
  if (!required()) return 0;
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()},
                                  wire::kBearerPrefix)) {
    return Error(Reason::kUnauthenticated,
                 "this server needs the header \"authorization: Bearer TOKEN\"");
  }
  const std::string digest = DigestOf(authorization.substr(sizeof(wire::kBearerPrefix) - 1));
  TenantId found = -1;
  for (const Token& token : tokens_) {
    const bool same = CRYPTO_memcmp(digest.data(), token.digest.data(), digest.size()) == 0;
    found += static_cast<int>(same) * (token.tenant - found);
  }
  if (found < 0) return Error(Reason::kUnauthenticated, "the bearer token is not valid");
  return found;
}

absl::StatusOr<TlsFiles> TlsFiles::Read(const std::string& cert, const std::string& key,
                                        const std::string& client_ca) {
  TlsFiles files;
  TW_ASSIGN_OR_RETURN(files.cert, ReadFile("--tls-cert", cert));
  TW_ASSIGN_OR_RETURN(files.key, ReadFile("--tls-key", key));
  const auto certificate = ParsePem(files.cert, PEM_read_bio_X509, X509_free);
  if (certificate == nullptr) return Invalid("--tls-cert: ", cert, " holds no PEM certificate");
  const auto private_key = ParsePem(files.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (private_key == nullptr) return Invalid("--tls-key: ", key, " holds no unencrypted PEM key");
  if (X509_check_private_key(certificate.get(), private_key.get()) != 1) {
    return Invalid("--tls-key: ", key, " is not the key of ", cert);
  }
  if (client_ca.empty()) return files;
  TW_ASSIGN_OR_RETURN(files.client_ca, ReadFile("--tls-client-ca", client_ca));
  if (ParsePem(files.client_ca, PEM_read_bio_X509, X509_free) == nullptr) {
    return Invalid("--tls-client-ca: ", client_ca, " holds no PEM certificate");
  }
  return files;
}

}  // namespace tilewire::server
