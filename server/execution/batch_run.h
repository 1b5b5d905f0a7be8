// Runs the rows of one or more calls together, and leaves out the padding that no result shows.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "tilewire/server/execution/batch.h"

namespace tilewire::server {

struct BatchOutcome {
  const char* algorithm = "";
  int64_t operations = 0;
};

// Computes the results of members that have the same key. It fails for a single member that has too
// little padding to gain by it. A failure does not say whose it is, and may leave results half
// written, so the members must then run alone. `spare_worker` is as for Job::RunTogether.
absl::StatusOr<BatchOutcome> RunBatch(absl::Span<const BatchMember* const> members,
                                      absl::FunctionRef<void()> spare_worker);

// Whether a call of this plan might gain by RunBatch even without company.
bool MaySkipPadding(const SharedPlan& plan);

}  // namespace tilewire::server
