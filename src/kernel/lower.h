// Applies a schedule to a kernel.
#pragma once

#include <optional>

#include "kernel/loop_nest.h"
#include "kernel/schedule.h"

namespace gradine::internal {

/// Values stay tile-shaped. `lanes` is the width to which legalisation will cut them.
LoopNest lower(const Kernel& kernel, const Schedule& schedule, int lanes);

/// When threads share a reduce axis, the lowered nest only fills `buffers`, and `finish` must run after it.
struct PartialResults {
  Nodes buffers;  // one for each reduction, numbered after the kernel's own
  Kernel finish;
};
std::optional<PartialResults> partial_results(const Kernel& kernel, const Schedule& schedule);

/// The width of the vectors that a tile's vector axis is cut into: a power of two that divides it.
constexpr int64_t cut_width(int64_t extent, int lanes) { return std::min<int64_t>(extent & -extent, lanes); }

}  // namespace gradine::internal
