#include "fusion/graph_ops.h"

#include "ir/float_format.h"

namespace gradine::internal {

std::vector<int> long_axes(const Shape& shape) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

Node reshaped(const Node& x, const Shape& shape) { return x.shape() == shape ? x : derive(Op::kReshape, x, shape); }

Node expanded(const Node& x, const Shape& shape) {
  const Node aligned = x.shape().empty() ? reshaped(x, Shape(shape.size(), 1)) : x;
  return aligned.shape() == shape ? aligned : derive(Op::kExpand, aligned, shape);
}

Node filled(Scalar value, DType dtype, const Shape& shape) { return expanded(constant(value, dtype), shape); }

Node positions_along(const Shape& shape, size_t axis) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return expanded(reshaped(Node::make(Op::kIota, DType::kInt64, {shape[axis]}), line), shape);
}

Node reduced(const Node& x, Combiner combiner) {
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) combiner.axes &= ~(uint64_t{1} << axis);
    if (combiner.covers(axis)) shape[axis] = 1;
  }
  return combiner.axes == 0 ? x : derive(Op::kReduce, x, std::move(shape), combiner);
}

Node summed_to(const Node& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  Combiner sum;
  for (size_t axis = 0; axis < x.shape().size(); ++axis) {
    if (shape.empty() || shape[axis] != x.shape()[axis]) sum.axes |= uint64_t{1} << axis;
  }
  return reshaped(cast(reduced(is_narrow_float(x.dtype()) ? cast(x, DType::kFloat32) : x, sum), x.dtype()), shape);
}

Node transpose_of_movement(const Node& movement, const Shape& from, const Node& x) {
  switch (movement.op()) {
    case Op::kReshape: return reshaped(x, from);
    case Op::kExpand: return summed_to(x, from);
    case Op::kPad: return derive(Op::kShrink, x, from, movement.payload());
    case Op::kShrink: return derive(Op::kPad, x, from, movement.payload());
    case Op::kSlide: return derive(Op::kUnslide, x, from, movement.payload());
    case Op::kUnslide: return derive(Op::kSlide, x, from, movement.payload());
    case Op::kFlip: return derive(Op::kFlip, x, from, movement.payload());
    default: {
      const auto& order = movement.as<Integers>();
      Integers inverse(order.size());
      for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
      return derive(Op::kPermute, x, from, std::move(inverse));
    }
  }
}

}  // namespace gradine::internal
