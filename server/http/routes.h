// Answers the paths of the HTTP port: the Open Inference Protocol and the status page.
#pragma once

#include "tilewire/server/access/call_handler.h"
#include "tilewire/server/http/http.h"

namespace tilewire::server {

HttpReply HandleHttp(const Backend& backend, HttpRequest& request);

}  // namespace tilewire::server
