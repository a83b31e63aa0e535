// Finds the kernels that a replay can skip, because nothing that they read changes from one call to the next.
#pragma once

#include "fusion/fuse.h"

namespace gradine::internal {

/// Makes what those kernels write steady in its turn, as far as it is worth the memory.
void hoist(FusedGraph& graph);

}  // namespace gradine::internal
