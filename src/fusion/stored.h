// Which tensors go to memory. Every other one is computed inside the kernels that use it.
#pragma once

#include "ir/walk.h"

namespace gradine::internal {

/// The most nodes that one kernel takes in.
constexpr int kKernelSizeLimit = 400;

/// `order` is the graph below `outputs`, operands first. Inputs count as stored.
NodeSet choose_stored(const Nodes& order, const Nodes& outputs);

/// What `node` is a reshape of, or else itself.
const Node& without_reshapes(const Node& node);

}  // namespace gradine::internal
