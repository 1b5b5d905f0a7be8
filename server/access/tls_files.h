// The server's certificate and key, and the authorities that its callers' certificates need.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

struct ssl_ctx_st;

namespace tilewire::server {

// The contents of PEM files.
struct TlsFiles {
  // Checks them, since gRPC would only fail each handshake later, and logs a warning about a key
  // that some clients cannot use. `client_ca` may be empty.
  static absl::StatusOr<TlsFiles> Read(const std::string& cert, const std::string& key,
                                       const std::string& client_ca);

  // OpenSSL's settings for a server with these files.
  absl::StatusOr<std::shared_ptr<ssl_ctx_st>> MakeContext() const;

  std::string cert;
  std::string key;
  std::string client_ca;
};

}  // namespace tilewire::server
