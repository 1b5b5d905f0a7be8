// How sequences are sorted into groups by their lengths.
#include "tilewire/server/execution/length_groups.h"

#include <gmock/gmock.h>

namespace tilewire::server {
namespace {

using ::testing::ElementsAre;

TEST(LengthGroups, AreCutWhereThatSavesMoreThanAGroupCosts) {
  EXPECT_THAT(GroupLengths({8, 100, 10, 8, 96}, {}), ElementsAre(8, 10, 96, 100));
  EXPECT_THAT(GroupLengths({8, 100, 10, 8, 96}, {20}), ElementsAre(10, 100));
  EXPECT_THAT(GroupLengths({8, 100, 10, 8, 96}, {300}), ElementsAre(100));
  EXPECT_THAT(GroupLengths({5}, {20}), ElementsAre(5));
}

TEST(LengthGroups, AreJoinedWhereASmallOneCostsAsMuchAsALargerOne) {
  EXPECT_THAT(GroupLengths({4, 100, 10, 96}, {.least = 16}), ElementsAre(10, 96, 100));
}

}  // namespace
}  // namespace tilewire::server
