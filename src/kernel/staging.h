// Staging: copying what some loops read of an operand into scratch, in the order in which they will read it.
#pragma once

#include <functional>

#include "kernel/schedule.h"

namespace gradine::internal {

/// The shape of a staged operand.
struct StagedTile {
  std::vector<Loop> loops;  // those that it varies with, in the order of its layout
  int64_t elements = 1;

  StagedTile(const Kernel& kernel, const Schedule& schedule, const Staging& staging);
  /// The place of the element at which each loop has `counter(loop)`.
  Node index(const std::function<Node(const Loop&)>& counter) const;
  /// How much of `axis` the tile spans; 0 if it does not vary along it.
  int64_t span(int axis) const;
};

/// Schedules `fill`, which has one axis for each in `axes` of the tile's kernel and ends in one store to the tile.
Schedule schedule_fill(const Kernel& fill, const StagedTile& tile, const std::vector<int>& axes, int lanes);

}  // namespace gradine::internal
