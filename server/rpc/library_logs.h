// Sends what gRPC and protobuf have to say to our log.
#pragma once

namespace tilewire::server {

void CaptureLibraryLogs();

}  // namespace tilewire::server
