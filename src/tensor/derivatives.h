// The derivative of each primitive. The results are ordinary graphs, so they can be differentiated again.
#pragma once

#include "ir/node.h"

namespace gradine::internal {

/// The payload of a kIdentity whose gradient must be stored. Others have none.
constexpr Value kStoresGradient{};

/// The operands of `node` that its gradient flows to.
std::span<const Node> differentiable_operands(const Node& node);

/// What the gradient `upstream` of `node` adds to that of its operand at `position`. No node stands for zero.
Node operand_gradient(const Node& node, size_t position, const Node& upstream);

}  // namespace gradine::internal
