// Checks certificates and keys with OpenSSL.
#include "tilewire/server/access/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <utility>
#include <vector>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/access/credential_file.h"
#include "tilewire/server/telemetry/log.h"

namespace tilewire::server {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<BIO> ReaderOf(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree};
}

// Keeps OpenSSL from asking for a password at the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

// gRPC would silently stop at a damaged certificate, such as the end of a half-written file.
absl::StatusOr<std::vector<Owned<X509>>> ParseCertificates(const char* flag,
                                                           const std::string& path,
                                                           const std::string& text) {
  const Owned<BIO> reader = ReaderOf(text);
  std::vector<Owned<X509>> certificates;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Invalid(flag, ": certificate ", certificates.size() + 1, " of ", path, " is damaged");
  }
  if (certificates.empty()) return Invalid(flag, ": ", path, " holds no PEM certificate");
  return certificates;
}

// Null if there is none.
Owned<EVP_PKEY> ParseKey(const std::string& text) {
  return {PEM_read_bio_PrivateKey(ReaderOf(text).get(), nullptr, NoPassword, nullptr),
          EVP_PKEY_free};
}

Owned<SSL_CTX> NewContext() { return {SSL_CTX_new(TLS_server_method()), SSL_CTX_free}; }

// OpenSSL refuses a certificate whose key or signature is too weak.
absl::Status UseChain(SSL_CTX* context, const std::string& path,
                      const std::vector<Owned<X509>>& chain) {
  for (const Owned<X509>& certificate : chain) {
    const bool accepted = certificate == chain.front()
                              ? SSL_CTX_use_certificate(context, certificate.get()) == 1
                              : SSL_CTX_add1_chain_cert(context, certificate.get()) == 1;
    if (accepted) continue;
    return Invalid("--tls-cert: OpenSSL refuses ", path, ": ",
                   absl::NullSafeStringView(ERR_reason_error_string(ERR_peek_last_error())));
  }
  return absl::OkStatus();
}

// The BoringSSL inside Python's grpcio offers signatures for these keys alone.
bool EveryClientAccepts(const EVP_PKEY& key) {
  const int type = EVP_PKEY_get_base_id(&key);
  const int bits = EVP_PKEY_get_bits(&key);
  return type == EVP_PKEY_RSA || (type == EVP_PKEY_EC && (bits == 256 || bits == 384));
}

}  // namespace

absl::StatusOr<TlsFiles> TlsFiles::Read(const std::string& cert, const std::string& key,
                                        const std::string& client_ca) {
  TlsFiles files;
  TW_ASSIGN_OR_RETURN(files.cert, ReadCredentialFile("--tls-cert", cert));
  TW_ASSIGN_OR_RETURN(files.key, ReadCredentialFile("--tls-key", key));
  TW_ASSIGN_OR_RETURN(const auto chain, ParseCertificates("--tls-cert", cert, files.cert));
  const Owned<EVP_PKEY> private_key = ParseKey(files.key);
  if (private_key == nullptr) return Invalid("--tls-key: ", key, " holds no unencrypted PEM key");
  if (X509_check_private_key(chain.front().get(), private_key.get()) != 1) {
    return Invalid("--tls-key: ", key, " is not the key of ", cert);
  }
  TW_RETURN_IF_ERROR(UseChain(NewContext().get(), cert, chain));
  if (!client_ca.empty()) {
    TW_ASSIGN_OR_RETURN(files.client_ca, ReadCredentialFile("--tls-client-ca", client_ca));
    TW_RETURN_IF_ERROR(ParseCertificates("--tls-client-ca", client_ca, files.client_ca).status());
  }
  if (!EveryClientAccepts(*private_key)) {
    Log(LogLevel::kWarning,
        "Python clients cannot connect: grpcio accepts only RSA, P-256 and P-384 keys, "
        "and not others such as Ed25519",
        {{"tls_cert", cert},
         {"key_type",
          std::string(absl::NullSafeStringView(EVP_PKEY_get0_type_name(private_key.get())))}});
  }
  return files;
}

absl::StatusOr<std::shared_ptr<SSL_CTX>> TlsFiles::MakeContext() const {
  std::shared_ptr<SSL_CTX> owner = NewContext();
  SSL_CTX* const context = owner.get();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // A resumed session would outlast the authority that vouched for it.
  SSL_CTX_set_options(context,
                      SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
  TW_ASSIGN_OR_RETURN(const auto chain, ParseCertificates("--tls-cert", "the file", cert));
  TW_RETURN_IF_ERROR(UseChain(context, "the file", chain));
  if (SSL_CTX_use_PrivateKey(context, ParseKey(key).get()) != 1) {
    return Invalid("--tls-key: OpenSSL refuses the key");
  }
  if (client_ca.empty()) return owner;
  TW_ASSIGN_OR_RETURN(const auto authorities,
                      ParseCertificates("--tls-client-ca", "the file", client_ca));
  for (const Owned<X509>& authority : authorities) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
    SSL_CTX_add_client_CA(context, authority.get());
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  return owner;
}

}  // namespace tilewire::server
