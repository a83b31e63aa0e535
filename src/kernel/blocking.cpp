#include "kernel/blocking.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace gradine::internal {

int64_t steps_of(const Schedule& schedule, const LoopIds& loops) {
  int64_t steps = 1;
  for (const LoopId loop : loops) steps *= schedule[loop].extent;
  return steps;
}

LoopIds joined(std::initializer_list<LoopIds> parts) {
  LoopIds all;
  for (const LoopIds& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

LoopIds take_inner(Schedule& schedule, LoopIds& loops, int64_t steps) {
  LoopIds inner;
  while (!loops.empty() && (steps > 1 || inner.empty())) {
    const int64_t extent = schedule[loops.back()].extent;
    if (2 * extent > 3 * steps) {
      inner.insert(inner.begin(),
                   schedule.split(loops.back(), ceil_divide(extent, ceil_divide(extent, std::max<int64_t>(steps, 1)))));
      break;
    }
    inner.insert(inner.begin(), loops.back());
    loops.pop_back();
    steps /= extent;
  }
  return inner;
}

LoopIds take_threads(Schedule& schedule, LoopIds& loops, int64_t tasks) {
  LoopIds threads;
  while (!loops.empty() && tasks > 1) {
    const LoopId loop = threads.emplace_back(loops.front());
    const int64_t extent = schedule[loop].extent;
    if (extent >= 2 * tasks) {
      loops.front() = schedule.split(loop, ceil_divide(extent, tasks));
      tasks = 1;
    } else {
      loops.erase(loops.begin());
      tasks = ceil_divide(tasks, extent);
    }
    schedule.map_to_threads(loop);
  }
  return threads;
}

int useful_threads(const Cost& cost, const Target& target) {
  constexpr int64_t kInstructionsPerThread = 1 << 16;  // a few microseconds, once vectorised
  return static_cast<int>(std::clamp<int64_t>(cost.instructions / kInstructionsPerThread, 1, target.threads));
}

bool has_symbolic(const Kernel& kernel, Role role) {
  return std::ranges::any_of(kernel.axes, [&](const Axis& axis) { return axis.role == role && axis.is_symbolic(); });
}

}  // namespace gradine::internal
