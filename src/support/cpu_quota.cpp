#include "support/cpu_quota.h"

#include <algorithm>
#include <cmath>
#include <fstream>

namespace gradine::internal {
namespace {

/// No limit is written "max" in version 2 and -1 in version 1, and both leave `quota` at or below zero.
std::optional<int> quota_of(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (std::ifstream both(folder + "/cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min(std::ceil(quota / period), 1e6));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& membership_file, const std::string& mount) {
  std::optional<int> tightest;
  std::ifstream membership(membership_file);
  for (std::string id, controllers, path; std::getline(membership, id, ':') &&
                                          std::getline(membership, controllers, ':') &&
                                          std::getline(membership, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = controllers.empty() ? mount : mount + "/cpu";
    while (true) {
      if (const std::optional<int> quota = quota_of(root + path))
        tightest = std::min(*quota, tightest.value_or(*quota));
      const size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

}  // namespace gradine::internal
