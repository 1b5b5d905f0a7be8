// The page at /, and the data that it asks for.
#pragma once

#include <span>
#include <string>

#include "tilewire/server/execution/resources.h"
#include "tilewire/server/http/http.h"
#include "tilewire/server/net/listener.h"

namespace tilewire::server {

// It is the same for every server, so no name is ever written into HTML.
HttpReply StatusPage(HttpRequest& request);

// The server and its models. Reading this has the next call of each model timed, now and then.
// `listen` is where gRPC is served, for the call that the page offers.
std::string StatusJson(Resources& resources, std::span<const Address> listen);

}  // namespace tilewire::server
