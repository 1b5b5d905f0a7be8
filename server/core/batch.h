// Runs waiting calls on the same weights as one, by joining their rows.
#pragma once

#include <string>
#include <vector>

#include "tilewire/server/core/computation.h"

namespace tilewire::server {

class Batch final : private Cancellation {
 public:
  // Equal for two calls only if they differ in nothing but their rows. Empty for a call that cannot
  // be batched, or would gain nothing by it.
  static std::string KeyOf(Computation& call);

  // The members have the same key.
  explicit Batch(absl::Span<Computation* const> members) : members_(members) {}

  // After a failure, which says nothing of whose it is, the members can still run alone.
  absl::Status Run();

 private:
  static std::optional<Computation::Joinable> FindRows(Computation& call);

  absl::StatusOr<PlanPtr> PlanJoined(std::vector<TensorSpec>& inputs) const;
  void Gather(size_t input, std::byte* joined) const;
  void Scatter(size_t output, const std::byte* joined) const;

  // A batch goes on for as long as any of its callers waits for it.
  absl::Status Check() const override;

  absl::Span<Computation* const> members_;
};

}  // namespace tilewire::server
