#include "runtime/buffer.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

namespace gradine::internal {
namespace {

TEST(Buffer, IdleMemoryIsReusedUntilTheCompilerNeedsRoom) {
  constexpr int64_t kBytes = 8 << 20;
  const auto is_mapped = [](void* data) { return msync(data, kBytes, MS_ASYNC) == 0; };
  const Buffer in_use(kBytes);
  void* idle = Buffer(kBytes).data();
  EXPECT_EQ(Buffer(kBytes).data(), idle);
  EXPECT_TRUE(is_mapped(idle));
  require_free_memory(int64_t{1} << 30);
  EXPECT_FALSE(is_mapped(idle));
  EXPECT_TRUE(is_mapped(in_use.data()));
}

}  // namespace
}  // namespace gradine::internal
