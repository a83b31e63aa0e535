// Computing lazy nodes.
#pragma once

#include "ir/node.h"
#include "runtime/device.h"

namespace gradine::internal {

/// Gives each of `roots` a buffer. Null stands for the default device.
void realize_nodes(Nodes roots, Device* device);

/// A realised node with the cell's value, row-major.
Node realized_value(Cell& cell);

/// Whether a buffer is large enough to be worth writing over. Threads share some small ones, such as a random counter.
bool worth_reusing(const Buffer& buffer);

}  // namespace gradine::internal
