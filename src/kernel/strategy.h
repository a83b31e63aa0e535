// Every choice of how one pipeline runs, as a value and as text.
#pragma once

#include <string>
#include <string_view>

#include "kernel/tiling.h"

namespace gradine::internal {

struct Strategy {
  Tiling tiling;                    // of a pipeline with several stages
  std::vector<Schedule> schedules;  // one for each of scheduled_stages()
};

/// The kernels that a strategy's schedules are for: the only stage, or else each stage on one tile.
std::vector<Kernel> scheduled_stages(const Pipeline& pipeline, const Tiling& tiling);

Strategy default_strategy(const Pipeline& pipeline, const Target& target);

/// Whether `schedule` can be that of one stage among several, which has no threads and no launch before it.
bool suits_a_stage(const Schedule& schedule);

/// A schedule's own text, or for several stages such as "rows(16 interleaved) | 1:64 vector(0:16) | ...".
std::string to_text(const Strategy& strategy);
/// Throws a ValueError unless `text` is that of a legal strategy for `pipeline`.
Strategy parse_strategy(std::string_view text, const Pipeline& pipeline);

/// A schedule's parts, free to be edited. Ids only tie stagings to loops.
struct Outline {
  std::vector<Loop> loops;
  std::vector<Staging> stagings;
};

/// The schedule with these loops in this order, which need not be legal. Strides, and the extent of each axis's first
/// loop, are worked out afresh. Every axis needs a loop.
Schedule build_schedule(const Kernel& kernel, const Outline& outline);

}  // namespace gradine::internal
