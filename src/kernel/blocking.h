// Steps that default schedules share.
#pragma once

#include <vector>

#include "kernel/schedule.h"

namespace gradine::internal {

using LoopIds = std::vector<LoopId>;

int64_t steps_of(const Schedule& schedule, const LoopIds& loops);
LoopIds joined(std::initializer_list<LoopIds> parts);

/// Takes about `steps` steps off the inner end of `loops`, splitting one evenly if need be, and gives those loops.
LoopIds take_inner(Schedule& schedule, LoopIds& loops, int64_t steps);

/// Takes at least `tasks` steps, if there are as many, off the outer end of `loops`, and maps them to threads.
LoopIds take_threads(Schedule& schedule, LoopIds& loops, int64_t tasks);

/// How many threads there is enough work for.
int useful_threads(const Cost& cost, const Target& target);

bool has_symbolic(const Kernel& kernel, Role role);

}  // namespace gradine::internal
