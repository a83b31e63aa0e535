// The kernels that Winograd's transform makes of one convolution.
#pragma once

#include "fusion/convolution.h"
#include "fusion/fuse.h"
#include "fusion/toom_cook.h"

namespace gradine::internal {

/// How many squares of `side` cover the places of the whole batch.
int64_t count_tiles(const Convolution& convolution, int64_t side);

/// Appends kernels to `graph` that do what the convolution's did.
void add_winograd_kernels(const Convolution& convolution, const ToomCook& transform, FusedGraph& graph,
                          const Target& target);

}  // namespace gradine::internal
