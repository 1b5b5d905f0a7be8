// The page at /, and the data that it asks for.
#pragma once

#include <string>

#include "tilewire/server/execution/resources.h"
#include "tilewire/server/http/http.h"

namespace tilewire::server {

// It is the same for every server, so no name is ever written into HTML.
HttpReply StatusPage(HttpRequest& request);

// The server and its models. Reading this has the next call of each model timed, now and then.
std::string StatusJson(Resources& resources);

}  // namespace tilewire::server
