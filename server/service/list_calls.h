// The calls that list what a replica holds.
#pragma once

#include "tilewire/server/service/exchange.h"

namespace tilewire::server {

absl::Status ListTensors(Call& call, Exchange& exchange);
absl::Status ListPrograms(Call& call, Exchange& exchange);
absl::Status ListModels(Call& call, Exchange& exchange);

void DescribeResident(const Resident& tensor, v1::TensorInfo& info);

}  // namespace tilewire::server
