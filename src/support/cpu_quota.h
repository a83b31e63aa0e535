// How many CPUs' worth of time a container may use.
#pragma once

#include <optional>
#include <string>

namespace gradine::internal {

/// The tightest quota of the process's cgroup (version 1 or 2) and of its ancestors, rounded up.
std::optional<int> cgroup_cpu_quota(const std::string& membership_file = "/proc/self/cgroup",
                                    const std::string& mount = "/sys/fs/cgroup");

}  // namespace gradine::internal
