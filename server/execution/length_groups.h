// Sorts sequences into groups of about one length, each of which is padded only to its longest.
#pragma once

#include <cstdint>
#include <vector>

namespace tilewire::server {

// Returns the lengths of the groups, rising, that make the fewest padded positions if each group
// counts as `overhead` more. A sequence belongs to the first group that is long enough.
std::vector<int64_t> GroupLengths(std::vector<int64_t> lengths, int64_t overhead);

}  // namespace tilewire::server
