// Which tensors go to memory. Every other one is computed inside the kernels that use it.
#pragma once

#include "ir/walk.h"

namespace gradine::internal {

/// A bound on what one kernel takes in, since compile time grows faster than size.
constexpr int kKernelSizeLimit = 400;
inline int size_in_kernel(const Node& node) {
  const bool is_free = node.is(Op::kConst) || node.is(Op::kReshape) || node.is(Op::kExpand) || node.is(Op::kShrink);
  return is_free ? 0 : 1 + info(node.op()).cost / 3;
}

/// `order` is the graph below `outputs`, operands first. Inputs count as stored.
NodeSet choose_stored(const Nodes& order, const Nodes& outputs);

/// What `node` is a reshape of, or else itself.
const Node& without_reshapes(const Node& node);

}  // namespace gradine::internal
