// Sorts sequences into groups of about one length, each of which is padded only to its longest.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tilewire::server {

// What running a group costs, in positions.
struct GroupCost {
  int64_t Of(int64_t positions) const { return overhead + std::max(positions, least); }

  int64_t overhead = 0;
  int64_t least = 0;
};

// Returns the lengths of the groups, rising, that cost the least together. A sequence belongs to
// the first group that is long enough.
std::vector<int64_t> GroupLengths(std::vector<int64_t> lengths, GroupCost group_cost);

}  // namespace tilewire::server
