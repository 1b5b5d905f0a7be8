// The calls that go to execution: each op, Run and Explain.
#pragma once

#include "tilewire/server/service/exchange.h"

namespace tilewire::server {

// Serves a request that holds an op or a run.
absl::Status Compute(Call& call, Exchange& exchange);

absl::Status Explain(Call& call, Exchange& exchange);

// Answers a GetTensor that asks for another layout or place, as Materialize would.
absl::Status GetMaterialized(Call& call, Exchange& exchange);

// Sets the tensor's dtype and layout.
void DescribeTensor(const TensorSpec& spec, const ResultLayout& layout, v1::Tensor& tensor);

}  // namespace tilewire::server
