// Staging: copying what some loops read of an operand into scratch, in the order in which they will read it.
#pragma once

#include <functional>

#include "kernel/schedule.h"

namespace gradine::internal {

/// The shape of a staged operand.
struct StagedTile {
  Node value;
  std::vector<Loop> loops;  // those that it varies with, in the order of its layout
  int64_t elements = 1;

  StagedTile(const Kernel& kernel, const Schedule& schedule, const Staging& staging);
  /// The place of the element at which each loop has `counter(loop)`.
  Node index(const std::function<Node(const Loop&)>& counter) const;
  /// How much of `axis` the tile spans; 0 if it does not vary along it.
  int64_t span(int axis) const;
};

/// A kernel that fills a staged tile.
struct Fill {
  Kernel kernel;
  Schedule schedule;
  bool has_room;  // for whole register tiles, so that its stores need no mask
};

/// Fills `into` with the part of `kernel`'s operand that begins at `origin`, a position on each axis. The counters' ids
/// start at `next_counter`.
Fill make_fill(const Kernel& kernel, const StagedTile& tile, const Node& into, const Nodes& origin, int lanes,
               int& next_counter);

/// The buffer that `staging` fills ahead. These are numbered after the kernel's own and its partial results.
Node packed_buffer(const Kernel& kernel, const Schedule& schedule, const Staging& staging);
/// The launch that fills it.
Fill make_packing(const Kernel& kernel, const Schedule& schedule, const Staging& staging, const Target& target);

/// Whether `value` is read from steady buffers, and depends on nothing else but the axes.
bool is_steady_value(const Node& value);

}  // namespace gradine::internal
