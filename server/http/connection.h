// Speaks HTTP/1.1 on one connection, one request after another.
#pragma once

#include <cstdint>

#include "tilewire/server/http/http.h"
#include "tilewire/server/http/socket.h"
#include "tilewire/server/options.h"

namespace tilewire::server {

// Returns when the connection has ended, or must be closed for a timeout or a broken request.
void ServeConnection(Socket& socket, const HttpHandler& handler, OpenCalls& open_calls,
                     const Options& options);

}  // namespace tilewire::server
