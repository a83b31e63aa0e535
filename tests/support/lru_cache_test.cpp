#include "support/lru_cache.h"

#include <gtest/gtest.h>

namespace gradine::internal {
namespace {

TEST(LruCache, StaysWithinItsBoundByDroppingWhatWasUsedLongestAgo) {
  LruCache<int> cache(5);
  cache.put("first", 1, 2);
  cache.put("second", 2, 2);
  cache.find("first");
  cache.put("third", 3, 2);
  EXPECT_EQ(cache.find("second"), nullptr);
  ASSERT_NE(cache.find("first"), nullptr);

  cache.put("heavy", 4, 9);
  EXPECT_EQ(cache.find("first"), nullptr);
  EXPECT_NE(cache.find("heavy"), nullptr);
}

}  // namespace
}  // namespace gradine::internal
