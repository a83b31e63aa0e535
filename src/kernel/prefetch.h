// Weights come from far away the first time that a block of them is used, and from cache while rows reuse it. The next
// block is fetched a little at a time meanwhile, so that arithmetic never waits for memory.
#pragma once

#include "kernel/loop_nest.h"
#include "kernel/schedule.h"

namespace gradine::internal {

/// What to fetch along with the term at which the schedule's loops have `counters`.
Block prefetch_steady_factors(const Kernel& kernel, const Schedule& schedule, const Nodes& counters);

}  // namespace gradine::internal
