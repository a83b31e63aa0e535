// A reduction of which only a slice is wanted computes only that slice. The gradient of a padded convolution is one.
#pragma once

#include "ir/node.h"

namespace gradine::internal {

/// The same tensors, in the same order.
Nodes narrow_reductions(const Nodes& outputs);

}  // namespace gradine::internal
