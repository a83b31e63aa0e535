// Takes a long epilogue out of a contraction whose vectors could not store it.
#pragma once

#include "fusion/fuse.h"

namespace gradine::internal {

/// The stores of a kernel with one reduction, as a kernel of their own that finds its result in `result`.
Kernel epilogue_of(const Kernel& kernel, const Node& result);

/// A filter's gradient has vectors along its output channels, which lie far apart in the filter. The optimiser's
/// arithmetic is then better done by a second kernel, in the filter's own order.
void split_scattered_epilogues(FusedGraph& graph);

}  // namespace gradine::internal
