// Cuts a nest's tiles into vectors that the target has.
//
// Afterwards a value is a scalar or a vector of at most `lanes` elements, and a load or store touches consecutive
// elements from one scalar index. The only kLane left is the vector 0, 1, 2, ...
#pragma once

#include "kernel/loop_nest.h"

namespace gradine::internal {

LoopNest legalize(LoopNest nest, int lanes);

}  // namespace gradine::internal
