// What the operators of networks share in preparing their operands.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "onnx/call.h"

namespace gradine::internal::onnx {

/// Narrow floats and integers are computed in float32.
inline Tensor widened(const Tensor& x) { return x.dtype() == DType::kFloat64 ? x : x.cast(DType::kFloat32); }

/// `vector`, as a tensor of `rank` axes that has it along `axis`.
inline Tensor laid_along(const Tensor& vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.numel();
  return vector.reshape(shape);
}

inline Tensor positions_below(const Dim& count, const Tensor& beside, DType dtype = DType::kInt64) {
  return Tensor::arange(count, {}, 1, DType::kInt64, beside.device()).cast(dtype);
}

/// Refuses a table that is too large to work out on the host.
inline void check_table(double entries, std::string_view what) {
  require(entries >= 0 && entries <= 0x1p26, "{} would have {} entries, and may have from 0 to 2^26", what, entries);
}

/// Numbers that were worked out on the host, in the dtype and on the device of `beside`.
inline Tensor table(const std::vector<double>& values, const Shape& shape, const Tensor& beside) {
  if (beside.dtype() == DType::kFloat64) return Tensor::from(values, shape, beside.device());
  return Tensor::from(std::vector<float>(values.begin(), values.end()), shape, beside.device()).cast(beside.dtype());
}

/// `x[index]`, where `index` is for `axis`.
inline Tensor indexed_along(const Tensor& x, int axis, const Index& index) {
  std::vector<Index> indices(axis, Slice{});
  indices.push_back(index);
  return x[indices];
}

// Each of these gives `x`, and refuses it by the name `what`.

inline Tensor of_rank(const Tensor& x, int rank, std::string_view what) {
  require(x.ndim() == rank, "{} must have {} axes, but its shape is {}", what, rank, to_string(x.shape()));
  return x;
}

inline Tensor of_least_rank(const Tensor& x, int rank, std::string_view what) {
  require(x.ndim() >= rank, "{} must have at least {} axes, but its shape is {}", what, rank, to_string(x.shape()));
  return x;
}

inline Tensor of_shape(const Tensor& x, const Shape& shape, std::string_view what) {
  bool fits = x.shape().size() == shape.size();
  for (int axis = 0; fits && axis < x.ndim(); ++axis)
    fits = x.size(axis) == shape[axis] || x.size(axis).value() == shape[axis].value();
  require(fits, "{} must have the shape {}, not {}", what, to_string(shape), to_string(x.shape()));
  return x;
}

/// Makes (batch, token, head, feature) of (batch, token, feature), with the number of heads in `attribute`.
inline Tensor split_heads(const Call& call, const Tensor& x, std::string_view attribute) {
  const int64_t heads = call.integer(attribute);
  const int64_t width = of_rank(x, 3, "an input whose heads are joined").size(2).value();
  require(heads > 0 && width % heads == 0, "{} is {}, which does not divide {} features", attribute, heads, width);
  return x.unflatten(2, {heads, width / heads});
}

}  // namespace gradine::internal::onnx
