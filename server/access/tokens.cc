// Parses the token file, and keeps only digests of its tokens.
#include "tilewire/server/access/tokens.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/access/credential_file.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/trailers.h"

namespace tilewire::server {
namespace {

constexpr char kByteOrderMark[] = "\xEF\xBB\xBF";

// Digests have one length, so comparing them does not show a token's.
std::string DigestOf(std::string_view token) {
  wire::Sha256 hash;
  hash.Update(token);
  return hash.Finish();
}

// The name of each token's tenant, by the token's digest.
absl::StatusOr<std::map<std::string, std::string>> ReadTokenFile(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const std::string content, ReadCredentialFile("--token-file", path));
  const std::string text =
      absl::StrReplaceAll(content, {{kByteOrderMark, ""}, {"\r\n", "\n"}, {"\r", "\n"}});
  std::map<std::string, std::string> names;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::string where = absl::StrCat("--token-file: line ", ++number, " of ", path);
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.empty() || words.front().starts_with('#')) continue;
    if (words.size() > 2) return Invalid(where, ": expected TOKEN or TENANT TOKEN");
    if (!std::ranges::all_of(words.back(), absl::ascii_isgraph)) {
      return Invalid(where, ": a token must be printable ASCII, or no header could carry it");
    }
    const std::string name = words.size() == 2 ? words.front() : "default";
    if (names.try_emplace(DigestOf(words.back()), name).first->second != name) {
      return Invalid(where, ": the token already belongs to another tenant");
    }
  }
  if (names.empty()) return Invalid("--token-file: ", path, " holds no token");
  return names;
}

}  // namespace

absl::Status Tokens::Load(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const auto names_by_digest, ReadTokenFile(path));
  const std::lock_guard lock(mutex_);
  tenants_by_digest_.clear();
  for (const auto& [digest, name] : names_by_digest) {
    const auto id = static_cast<TenantId>(std::ranges::find(names_, name) - names_.begin());
    if (id == std::ssize(names_)) names_.push_back(name);
    tenants_by_digest_[digest] = id;
  }
  return absl::OkStatus();
}

bool Tokens::required() const {
  const std::shared_lock lock(mutex_);
  return !tenants_by_digest_.empty();
}

int Tokens::tenant_count() const {
  const std::shared_lock lock(mutex_);
  std::set<TenantId> tenants;
  for (const auto& [digest, tenant] : tenants_by_digest_) tenants.insert(tenant);
  return std::max(static_cast<int>(tenants.size()), 1);
}

std::string Tokens::NameOf(TenantId tenant) const {
  const std::shared_lock lock(mutex_);
  return names_.at(static_cast<size_t>(tenant));
}

absl::StatusOr<TenantId> Tokens::Authenticate(std::string_view authorization) const {
  const std::shared_lock lock(mutex_);
  if (tenants_by_digest_.empty()) return 0;
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()},
                                  wire::kBearerPrefix)) {
    return Error(Reason::kUnauthenticated,
                 "this server needs the header \"authorization: Bearer TOKEN\"");
  }
  const std::string given = DigestOf(authorization.substr(sizeof(wire::kBearerPrefix) - 1));
  TenantId found = -1;
  for (const auto& [digest, tenant] : tenants_by_digest_) {
    const bool same = CRYPTO_memcmp(given.data(), digest.data(), given.size()) == 0;
    found += static_cast<int>(same) * (tenant - found);
  }
  if (found < 0) return Error(Reason::kUnauthenticated, "the bearer token is not valid");
  return found;
}

}  // namespace tilewire::server
