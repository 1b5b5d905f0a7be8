// Who may call: bearer tokens and their tenants, and the files of TLS.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/base/tenant.h"

namespace tilewire::server {

class Tokens {
 public:
  // Lets everybody in, as the tenant "default".
  Tokens() = default;

  // Each line is "TOKEN" or "TENANT TOKEN". Blank lines and those that start with # are skipped.
  // Errors give the line's number and never its content.
  static absl::StatusOr<Tokens> Read(const std::string& path);

  bool required() const { return !tokens_.empty(); }
  int tenant_count() const { return static_cast<int>(tenants_.size()); }
  const std::string& NameOf(TenantId tenant) const;

  // Takes the `authorization` header. The time taken says nothing about any token.
  absl::StatusOr<TenantId> Authenticate(std::string_view authorization) const;

 private:
  struct Token {
    std::string digest;
    TenantId tenant = 0;
  };

  absl::Status Add(const std::string& tenant, const std::string& token);

  std::vector<std::string> tenants_ = {"default"};
  std::vector<Token> tokens_;
};

// The contents of PEM files.
struct TlsFiles {
  // Checks them, since gRPC would only fail each handshake later. `client_ca` may be empty.
  static absl::StatusOr<TlsFiles> Read(const std::string& cert, const std::string& key,
                                       const std::string& client_ca);

  std::string cert;
  std::string key;
  std::string client_ca;
};

}  // namespace tilewire::server
