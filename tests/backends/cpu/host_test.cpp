#include "backends/cpu/host.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "gradine/error.h"

namespace gradine::internal {
namespace {

TEST(HostCpu, RunsItsOwnCodeAndNothingWider) {
  const HostCpu& host = host_cpu();
  EXPECT_TRUE(host_can_run(host));
  EXPECT_NE(host_can_run(cpu_for("x86-64")), host_can_run(cpu_for("neon")));
  EXPECT_EQ(host_can_run(cpu_for("avx512")), host.vector_bytes == 64);
  EXPECT_GT(host.l1_bytes, 0);
  EXPECT_GE(host.l2_bytes, host.l1_bytes);
}

TEST(HostCpu, ArchitecturesAreNamedInAnyCase) {
  EXPECT_EQ(cpu_for("AVX2").vector_bytes, 32);
  EXPECT_EQ(cpu_for("avx512").vector_registers, 32);
  EXPECT_FALSE(cpu_for("X86-64").has_fma);
  EXPECT_THAT([] { cpu_for("mmx"); },
              testing::ThrowsMessage<ValueError>(testing::HasSubstr("'mmx'; the architectures are x86-64, avx2")));
}

}  // namespace
}  // namespace gradine::internal
