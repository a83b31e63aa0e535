// Small compositions on tensor graphs, for gradients, writes and rewrites.
#pragma once

#include "ir/node.h"

namespace gradine::internal {

/// Those whose size is not 1.
std::vector<int> long_axes(const Shape& shape);

Node reshaped(const Node& x, const Shape& shape);
/// Repeats axes of size 1, or a scalar.
Node expanded(const Node& x, const Shape& shape);
Node filled(Scalar value, DType dtype, const Shape& shape);
/// The int64 tensor of `shape` that holds each element's position along `axis`.
Node positions_along(const Shape& shape, size_t axis);

/// The reduced axes stay, with size 1.
Node reduced(const Node& x, Combiner combiner);
/// Sums `x` over the axes in which `shape` has size 1, or over all of them for a scalar.
Node summed_to(const Node& x, const Shape& shape);

/// The transpose of a movement op, whose operand had shape `from`, applied to `x`.
Node transpose_of_movement(const Node& movement, const Shape& from, const Node& x);

}  // namespace gradine::internal
