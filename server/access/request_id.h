// The id that ties a caller's view of a call to the server's log.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "tilewire/server/base/random_id.h"

namespace tilewire::server {

// The trace id of a W3C `traceparent`, "00-<32 digits>-<16 digits>-<2 digits>". Empty if malformed.
inline std::string_view TraceIdOf(std::string_view traceparent) {
  constexpr std::string_view kPattern = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  const auto matches = [](char given, char wanted) {
    return wanted == '-' ? given == '-' : absl::ascii_isxdigit(static_cast<unsigned char>(given));
  };
  // Later versions of the format may add fields.
  if (!std::ranges::equal(traceparent.substr(0, kPattern.size()), kPattern, matches)) return {};
  const std::string_view id = traceparent.substr(3, 32);
  return id.find_first_not_of('0') == std::string_view::npos ? std::string_view() : id;
}

// The caller's own id if a trailer can carry it back, else its trace id, else a new one.
inline std::string ChooseRequestId(std::string_view given, std::string_view trace_id) {
  constexpr size_t kLongest = 128;
  if (!given.empty() && given.size() <= kLongest &&
      std::ranges::all_of(given, absl::ascii_isprint)) {
    return std::string(given);
  }
  return trace_id.empty() ? RandomId() : std::string(trace_id);
}

}  // namespace tilewire::server
