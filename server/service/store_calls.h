// The calls that put things into the store, and get, list and delete them.
#pragma once

#include "tilewire/server/service/exchange.h"

namespace tilewire::server {

absl::Status PutTensor(Call& call, Exchange& exchange);
absl::Status GetTensor(Call& call, Exchange& exchange);
absl::Status DeleteTensor(Call& call, Exchange& exchange);
absl::Status LoadProgram(Call& call, Exchange& exchange);

}  // namespace tilewire::server
