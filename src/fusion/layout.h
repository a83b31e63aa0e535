// The layout of an intermediate tensor, chosen when its kernel is built.
#pragma once

#include "fusion/index_map.h"
#include "kernel/kernel.h"

namespace gradine::internal {

/// The first axes of `kernel` are those of `shape`, and `values` are what it stores.
Layout choose_layout(const Shape& shape, const Kernel& kernel, const Nodes& values);

}  // namespace gradine::internal
