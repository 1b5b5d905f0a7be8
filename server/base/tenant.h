// Who a call is from.
#pragma once

namespace tilewire::server {

// An index into the tenants of the token file. Without tokens, every call is from tenant 0.
using TenantId = int;

}  // namespace tilewire::server
