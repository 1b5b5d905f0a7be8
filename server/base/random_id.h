// Ids that nobody can guess or count.
#pragma once

#include <sys/random.h>

#include <array>
#include <cerrno>
#include <string>
#include <system_error>

#include "absl/strings/escaping.h"

namespace tilewire::server {

// 32 hexadecimal digits.
inline std::string RandomId() {
  std::array<char, 16> bytes = {};
  if (getrandom(bytes.data(), bytes.size(), 0) != static_cast<ssize_t>(bytes.size())) {
    throw std::system_error(errno, std::generic_category(), "getrandom");
  }
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

}  // namespace tilewire::server
