// What is known of a node's values, from what is known of its direct operands'.
#pragma once

#include "ir/node.h"

namespace gradine::internal {

Bounds infer_bounds(const Node& node);
int64_t infer_alignment(const Node& node);

}  // namespace gradine::internal
