// Winograd's convolution: tiles of the image and the filters are transformed, so that the sum over channels needs up to
// four times fewer multiplications. Results differ from the plain sum's by about 1e-6 of the largest.
#pragma once

#include "fusion/fuse.h"

namespace gradine::internal {

/// Rewrites the float32 convolutions that it should make faster.
void use_winograd(FusedGraph& graph, const Target& target);

}  // namespace gradine::internal
