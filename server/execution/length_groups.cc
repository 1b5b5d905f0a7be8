#include "tilewire/server/execution/length_groups.h"

#include <algorithm>
#include <iterator>

namespace tilewire::server {

std::vector<int64_t> GroupLengths(std::vector<int64_t> lengths, GroupCost group_cost) {
  std::ranges::sort(lengths);
  // The best way to group the first `count` sequences. A group ends only where the length changes.
  struct Best {
    int64_t count = 0;
    int64_t cost = 0;
    size_t before_last_group = 0;
  };
  std::vector<Best> best(1);
  for (int64_t count = 1; count <= std::ssize(lengths); ++count) {
    const int64_t length = lengths[count - 1];
    if (count < std::ssize(lengths) && lengths[count] == length) continue;
    Best next = {count, INT64_MAX};
    for (size_t before = 0; before < best.size(); ++before) {
      const int64_t cost = best[before].cost + group_cost.Of((count - best[before].count) * length);
      if (cost < next.cost) next = {count, cost, before};
    }
    best.push_back(next);
  }
  std::vector<int64_t> groups;
  for (size_t end = best.size() - 1; end > 0; end = best[end].before_last_group) {
    groups.push_back(lengths[best[end].count - 1]);
  }
  std::ranges::reverse(groups);
  return groups;
}

}  // namespace tilewire::server
