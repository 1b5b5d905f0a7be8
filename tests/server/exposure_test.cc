// The warning about an open port. Tests listen on loopback alone, so they cannot cause it.
#include "tilewire/server/net/exposure.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

namespace tilewire::server {
namespace {

bool IsLoopback(const char* text) {
  sockaddr_in v4 = {.sin_family = AF_INET};
  if (inet_pton(AF_INET, text, &v4.sin_addr) == 1) {
    return server::IsLoopback(reinterpret_cast<const sockaddr&>(v4));
  }
  sockaddr_in6 v6 = {.sin6_family = AF_INET6};
  EXPECT_EQ(inet_pton(AF_INET6, text, &v6.sin6_addr), 1) << text;
  return server::IsLoopback(reinterpret_cast<const sockaddr&>(v6));
}

TEST(Exposure, AWildcardReachesBeyondLoopback) {
  for (const char* text : {"127.0.0.1", "127.9.8.7", "::1"}) EXPECT_TRUE(IsLoopback(text)) << text;
  for (const char* text : {"0.0.0.0", "::", "192.0.2.127", "2001:db8::1"}) {
    EXPECT_FALSE(IsLoopback(text)) << text;
  }
}

TEST(Exposure, TheWarningNamesWhatIsLacking) {
  EXPECT_EQ(WarningFor({.beyond_loopback = true}),
            "listening beyond loopback without TLS or tokens");
  EXPECT_EQ(WarningFor({.beyond_loopback = true, .tls = true}),
            "listening beyond loopback without tokens");
  EXPECT_EQ(WarningFor({.beyond_loopback = true, .authenticates = true}),
            "listening beyond loopback without TLS");
  EXPECT_EQ(WarningFor({.beyond_loopback = true, .tls = true, .authenticates = true}),
            std::nullopt);
  EXPECT_EQ(WarningFor({}), std::nullopt);
}

}  // namespace
}  // namespace tilewire::server
