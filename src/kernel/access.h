// How a kernel's loads and stores move through memory.
#pragma once

#include "kernel/kernel.h"

namespace gradine::internal {

/// What `distance` gives for an index that is not linear in the axis.
constexpr int64_t kIrregular = 1'000'003;

/// Elements up to this far apart are read as whole vectors, and then picked out.
constexpr int64_t kLongestPick = 4;

/// How many elements apart a load or store is at neighbouring points of `axis`. It is 1 only if they are consecutive.
int64_t distance(const Node& access, const Axis& axis);

/// The loads and stores of global memory below `roots`.
Nodes accesses_of(std::span<const Node> roots);

/// Whether `kernel` reads `buffer` only at the element that `write` is writing, so that the two can share memory.
bool reads_in_step(const Kernel& kernel, const Node& buffer, const Node& write);

/// `root`, storing nothing where `mask` is false, and loading nothing there that might lie outside its buffer.
Node with_mask(const Node& root, const Node& mask);

/// The kernel's parallel axes, from the one along which `access` goes farthest to the one along which it goes least.
std::vector<int> in_order_of(const Node& access, const Kernel& kernel);

/// The number of points of the axes that `expression` varies along.
int64_t footprint(const Node& expression, const Kernel& kernel);

}  // namespace gradine::internal
