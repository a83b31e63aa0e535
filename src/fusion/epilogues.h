// Takes a reduction's stores out of its kernel, where they would slow it down.
#pragma once

#include "fusion/fuse.h"

namespace gradine::internal {

/// The stores of a kernel with one reduction, as a kernel of their own that finds its result in `result`.
Kernel epilogue_of(const Kernel& kernel, const Node& result);

/// A sum that is the same for many outputs, as in the gradient of a product's mean, is computed once.
///
/// A filter's gradient has vectors along its output channels, which lie far apart in the filter. The optimiser's
/// arithmetic is then better done by a second kernel, in the filter's own order.
void split_epilogues(FusedGraph& graph);

}  // namespace gradine::internal
