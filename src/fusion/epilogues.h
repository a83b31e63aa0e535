// Takes a long epilogue out of a contraction whose vectors could not store it.
#pragma once

#include "fusion/fuse.h"

namespace gradine::internal {

/// A filter's gradient has vectors along its output channels, which lie far apart in the filter. The optimiser's
/// arithmetic is then better done by a second kernel, in the filter's own order.
void split_scattered_epilogues(FusedGraph& graph);

}  // namespace gradine::internal
