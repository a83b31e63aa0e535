// Checks that a graph is well formed for its stage. The pipeline runs it when the VERIFY setting is on.
#pragma once

#include "ir/node.h"

namespace gradine::internal {

bool admits(Domain domain, DType dtype);

/// Throws, naming the node and what is wrong with it.
void verify(std::span<const Node> roots, Stage stage);

}  // namespace gradine::internal
