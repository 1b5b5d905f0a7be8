// TLS credentials whose certificate can be replaced while the server runs.
#pragma once

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "tilewire/server/access/tls_files.h"

namespace tilewire::server {

// gRPC's C++ credentials are either fixed, or watch files and take whatever those hold. Its C API
// asks before each handshake, which lets us offer only files that have been checked.
class ReloadableCredentials final : public grpc::ServerCredentials {
 public:
  // Releases of gRPC that have this header ask for credentials here, which AddPortToServer
  // replaces.
#if __has_include(<grpc/credentials.h>)
  explicit ReloadableCredentials(const TlsFiles& files)
      : ServerCredentials(nullptr), is_mutual_(!files.client_ca.empty()), offered_(files) {}
#else
  explicit ReloadableCredentials(const TlsFiles& files)
      : is_mutual_(!files.client_ca.empty()), offered_(files) {}
#endif

  void Offer(TlsFiles files) {
    const std::lock_guard lock(mutex_);
    offered_ = std::move(files);
  }

  // The handlers check tokens, so nothing sets a processor.
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const std::unique_ptr<grpc_server_credentials, void (*)(grpc_server_credentials*)> credentials(
        grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                is_mutual_ ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                           : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
                TakeOffered, this)),
        grpc_server_credentials_release);
    return grpc_server_add_http2_port(server, address.c_str(), credentials.get());
  }

  static grpc_ssl_certificate_config_reload_status TakeOffered(
      void* credentials, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReloadableCredentials*>(credentials);
    const std::lock_guard lock(self.mutex_);
    const std::optional<TlsFiles> files = std::exchange(self.offered_, std::nullopt);
    if (!files) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair identity = {files->key.c_str(), files->cert.c_str()};
    // gRPC asserts that there are authorities, even where it never asks for a client's certificate.
    const std::string& authorities = self.is_mutual_ ? files->client_ca : files->cert;
    *config = grpc_ssl_server_certificate_config_create(authorities.c_str(), &identity, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const bool is_mutual_;
  std::mutex mutex_;
  std::optional<TlsFiles> offered_;  // Until gRPC has taken them.
};

}  // namespace tilewire::server
