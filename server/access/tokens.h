// Bearer tokens, and the tenants that they belong to.
#pragma once

#include <map>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/base/tenant.h"

namespace tilewire::server {

// Until a file is loaded, it lets everybody in as the tenant "default". Any thread may use it.
class Tokens {
 public:
  // Replaces all tokens by those of the file, or fails and changes nothing. Each line is "TOKEN" or
  // "TENANT TOKEN". Blank lines and those that start with # are skipped. An error gives the line's
  // number and never its content.
  absl::Status Load(const std::string& path);

  bool required() const;
  // The number of tenants that can call.
  int tenant_count() const;
  std::string NameOf(TenantId tenant) const;

  // Takes the `authorization` header. The time taken says nothing about any token.
  absl::StatusOr<TenantId> Authenticate(std::string_view authorization) const;

 private:
  mutable std::shared_mutex mutex_;
  // Indexed by TenantId. It only grows, so that no tenant ever inherits another's id and tensors.
  std::vector<std::string> names_ = {"default"};
  std::map<std::string, TenantId> tenants_by_digest_;
};

}  // namespace tilewire::server
