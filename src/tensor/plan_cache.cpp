#include "tensor/plan_cache.h"

#include "support/fork_safe_mutex.h"
#include "support/lru_cache.h"

namespace gradine::internal {
namespace {

/// Weights are roughly bytes. A step counts for the machine code that it keeps loaded.
constexpr int64_t kCapacity = 64 << 20;
constexpr int64_t kStepWeight = 16 << 10;

struct Entry {
  CachedPlan cached;
  std::vector<uint64_t> arguments;
};

LruCache<Entry>& cache() {
  static auto* const plans = new LruCache<Entry>(kCapacity);
  return *plans;
}

}  // namespace

CachedPlan find_plan(const std::string& key, const std::vector<uint64_t>& arguments) {
  const std::lock_guard lock(global_mutex(Lock::kPlans));
  const Entry* entry = cache().find(key);
  if (entry == nullptr) return {nullptr, std::vector<bool>(arguments.size())};
  CachedPlan found = entry->cached;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (found.varies[i] || arguments[i] == entry->arguments[i]) continue;
    found.varies[i] = true;
    found.plan = nullptr;
  }
  return found;
}

void keep_plan(std::string key, CachedPlan plan, std::vector<uint64_t> arguments) {
  const int64_t weight = std::ssize(key) + (plan.plan->steps() + 1) * kStepWeight;
  const std::lock_guard lock(global_mutex(Lock::kPlans));
  cache().put(std::move(key), {std::move(plan), std::move(arguments)}, weight);
}

}  // namespace gradine::internal
