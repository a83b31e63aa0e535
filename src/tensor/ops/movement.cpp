// Views: ops that rearrange, cut or pad a tensor without computing anything.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// Replaces a size of -1 by what is left of `count`. The result is empty if the sizes cannot come to `count`.
std::optional<Shape> infer_size(std::string_view op, Shape shape, const Dim& count) {
  const auto unknown = std::find(shape.begin(), shape.end(), Dim(-1));
  if (unknown != shape.end()) *unknown = 1;
  if (std::count(shape.begin(), shape.end(), Dim(-1)) > 0) fail<ValueError>("{}: only one size may be -1", op);
  check_shape(op, shape);
  if (unknown != shape.end()) {
    if (numel(shape) == 0) return std::nullopt;
    *unknown = count / numel(shape);
  }
  return numel(shape) == count ? std::optional(shape) : std::nullopt;
}

/// The same, but cancelling equal sizes first, because a quotient of symbolic sizes may not simplify.
std::optional<Shape> match_sizes(std::string_view op, Shape shape, Shape from) {
  Shape rest;
  for (const Dim& size : shape) {
    const auto twin = size.is_symbolic() ? std::find(from.begin(), from.end(), size) : from.end();
    if (twin == from.end()) {
      rest.push_back(size);
    } else {
      from.erase(twin);
    }
  }
  const std::optional<Shape> inferred = infer_size(op, rest, numel(from));
  if (!inferred) return std::nullopt;
  const auto unknown = std::find(rest.begin(), rest.end(), Dim(-1));
  if (unknown != rest.end()) std::replace(shape.begin(), shape.end(), Dim(-1), (*inferred)[unknown - rest.begin()]);
  return shape;
}

void check_one_per_axis(std::string_view op, const Tensor& x, size_t count) {
  if (count != x.shape().size())
    fail<ValueError>("{}: needs an entry for each axis of {}, but got {}", op, to_string(x.shape()), count);
}

/// Applies only the negative amounts.
Tensor crop(Tensor x, const DimPairs& padding) {
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const Dim start = larger(0, 0 - padding[axis].first);
    const Dim length = x.size(axis) - start + smaller(0, padding[axis].second);
    if (length.current() < 0) {
      fail<ValueError>("pad: cannot crop axis {} of {} by ({}, {})", axis, to_string(x.shape()),
                       to_string(padding[axis].first), to_string(padding[axis].second));
    }
    x = narrow(x, axis, start, length);
  }
  return x;
}

Tensor pad_with(const Tensor& x, const DimPairs& padding, Scalar value) {
  Shape offsets;
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offsets.push_back(larger(0, padding[axis].first));
    shape[axis] = shape[axis] + offsets[axis] + larger(0, padding[axis].second);
  }
  if (shape == x.shape()) return x;
  check_shape("pad", shape);
  const Tensor padded = primitive::pad(x, offsets, shape);
  if (value.as<double>() == 0 && !std::signbit(value.as<double>())) return padded;
  const Tensor inside = broadcast_to("pad", primitive::constant(true, DType::kBool), x.shape());
  return primitive::pad(inside, offsets, shape).where(padded, value);
}

/// Pads one axis with its own elements.
Tensor extend(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode) {
  if (before == 0 && after == 0) return x;
  const Dim size = x.size(axis);
  const int64_t needed =
      mode == PadMode::kReplicate ? 1 : std::max(before, after) + (mode == PadMode::kReflect ? 1 : 0);
  if (size.min() < needed) {
    fail<ValueError>("pad: in this mode, padding axis {} of {} by ({}, {}) needs a size of at least {}", axis,
                     to_string(x.shape()), before, after, needed);
  }
  if (mode == PadMode::kCircular)
    return Tensor::cat({narrow(x, axis, size - before, before), x, narrow(x, axis, 0, after)}, axis);
  if (mode == PadMode::kReflect) {
    return Tensor::cat({narrow(x, axis, 1, before).flip(axis), x, narrow(x, axis, size - 1 - after, after).flip(axis)},
                       axis);
  }
  const auto edge = [&](const Dim& at, int64_t count) {
    return narrow(x, axis, at, 1).expand(with_size(x.shape(), axis, count));
  };
  return Tensor::cat({edge(0, before), x, edge(size - 1, after)}, axis);
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const {
  const std::optional<Shape> matched = match_sizes("reshape", shape, this->shape());
  if (!matched) {
    fail<ValueError>("reshape: cannot turn {}, which has {} elements, into {}", to_string(this->shape()),
                     to_string(numel()), to_string(shape));
  }
  return reshaped(*this, *matched);
}

Tensor Tensor::expand(const Shape& shape) const {
  Shape target = shape;
  const int added = static_cast<int>(shape.size()) - ndim();
  for (int axis = std::max(added, 0); axis < std::ssize(shape); ++axis) {
    if (target[axis] == -1) target[axis] = this->shape()[axis - added];
  }
  check_shape("expand", target);
  return broadcast_to("expand", *this, target);
}

Tensor Tensor::permute(const std::vector<int>& order) const {
  check_one_per_axis("permute", *this, order.size());
  return permuted(*this, resolve_axes("permute", order, ndim()));
}

Tensor Tensor::transpose(int first, int second) const {
  const int a = resolve_axis("transpose", first, ndim());
  const int b = resolve_axis("transpose", second, ndim());
  if (a == b) return *this;
  std::vector<int> order = axis_range(0, ndim());
  std::swap(order[a], order[b]);
  return permuted(*this, order);
}

Tensor Tensor::flip(const Axes& axes) const {
  const std::vector<int> resolved = resolve_axes("flip", axes, ndim());
  return resolved.empty() ? *this : primitive::flip(*this, resolved);
}

Tensor Tensor::flatten(int start, int end) const {
  const int first = resolve_axis("flatten", start, ndim());
  const int last = resolve_axis("flatten", end, ndim());
  if (first > last) fail<ValueError>("flatten: the first axis {} comes after the last axis {}", start, end);
  if (ndim() == 0) return reshaped(*this, {1});
  const Dim count = count_over(shape(), axis_range(first, last + 1));
  return reshaped(*this, with_size(without_axes(shape(), axis_range(first + 1, last + 1)), first, count));
}

Tensor Tensor::unflatten(int axis, const Shape& sizes) const {
  check_rank("unflatten", *this, 1);
  axis = resolve_axis("unflatten", axis, ndim());
  const std::optional<Shape> parts = match_sizes("unflatten", sizes, {size(axis)});
  if (!parts)
    fail<ValueError>("unflatten: cannot split axis {} of {} into {}", axis, to_string(shape()), to_string(sizes));
  Shape result = without_axes(shape(), {axis});
  result.insert(result.begin() + axis, parts->begin(), parts->end());
  return reshaped(*this, result);
}

Tensor Tensor::squeeze(const Axes& axes) const {
  std::vector<int> dropped = resolve_axes("squeeze", axes, ndim());
  std::erase_if(dropped, [&](int axis) { return shape()[axis] != 1; });
  return reshaped(*this, without_axes(shape(), dropped));
}

Tensor Tensor::unsqueeze(int axis) const {
  Shape result = shape();
  result.insert(result.begin() + resolve_axis("unsqueeze", axis, ndim() + 1), 1);
  return reshaped(*this, result);
}

Tensor Tensor::shrink(const DimPairs& bounds) const {
  check_one_per_axis("shrink", *this, bounds.size());
  Shape offsets;
  Shape sizes;
  for (int axis = 0; axis < ndim(); ++axis) {
    const auto& [begin, end] = bounds[axis];
    if (!holds_at_most(0, begin) || !holds_at_most(begin, end) || !holds_at_most(end, size(axis))) {
      fail<ValueError>("shrink: ({}, {}) does not lie within axis {} of {}", to_string(begin), to_string(end), axis,
                       to_string(shape()));
    }
    offsets.push_back(begin);
    sizes.push_back(end - begin);
  }
  return sizes == shape() ? *this : primitive::shrink(*this, offsets, sizes);
}

Tensor Tensor::shrink_to(const Shape& shape) const {
  DimPairs bounds;
  for (const Dim& size : shape) bounds.emplace_back(0, size);
  return shrink(bounds);
}

Tensor Tensor::pad(const DimPairs& padding, PadMode mode, Scalar value) const {
  check_one_per_axis("pad", *this, padding.size());
  if (mode == PadMode::kConstant) return pad_with(crop(*this, padding), padding, value);
  Tensor x = mode == PadMode::kCircular ? crop(*this, padding) : *this;
  for (int axis = 0; axis < ndim(); ++axis) {
    x = extend(x, axis, larger(0, padding[axis].first).value(), larger(0, padding[axis].second).value(), mode);
  }
  return mode == PadMode::kCircular ? x : crop(x, padding);
}

Tensor Tensor::pad_last(const Shape& padding, PadMode mode, Scalar value) const {
  if (padding.size() % 2 != 0 || padding.size() > 2 * shape().size()) {
    fail<ValueError>("pad: {} is not a pair of amounts for each of the last axes of {}", to_string(padding),
                     to_string(shape()));
  }
  DimPairs pairs(shape().size(), {0, 0});
  for (size_t i = 0; i < padding.size() / 2; ++i) pairs[pairs.size() - 1 - i] = {padding[2 * i], padding[2 * i + 1]};
  return pad(pairs, mode, value);
}

Tensor Tensor::pad_to(const Shape& shape, Scalar value) const {
  check_one_per_axis("pad_to", *this, shape.size());
  DimPairs padding;
  for (int axis = 0; axis < ndim(); ++axis) {
    if (!holds_at_most(size(axis), shape[axis]))
      fail<ValueError>("pad_to: {} does not fit in {}", to_string(this->shape()), to_string(shape));
    padding.emplace_back(0, shape[axis] - size(axis));
  }
  return pad_with(*this, padding, value);
}

Tensor Tensor::unfold(int axis, int64_t size, int64_t step) const {
  axis = resolve_axis("unfold", axis, ndim());
  if (ndim() == 0) return flatten().unfold(0, size, step)[0];
  if (step < 1 || size < 0 || !holds_at_most(size, shape()[axis])) {
    fail<ValueError>("unfold: cannot take windows of size {} and step {} along axis {} of {}", size, step, axis,
                     to_string(shape()));
  }
  if (size == 0) {
    Shape result = with_size(shape(), axis, shape()[axis] / step + 1);
    result.emplace_back(0);
    return reshaped(narrow(*this, axis, 0, 0), result);
  }
  return move_axis(primitive::windows(move_axis(*this, axis, ndim() - 1), {size}, {step}, {1}), ndim() - 1, axis);
}

std::vector<Tensor> Tensor::split(const Ints& sizes, int axis) const {
  check_rank("split", *this, 1);
  axis = resolve_axis("split", axis, ndim());
  const int64_t total = size(axis).value();
  std::vector<int64_t> lengths = sizes.values();
  if (sizes.is_single() && lengths[0] > 0) {
    const int64_t each = lengths[0];
    lengths.assign(total / each, each);
    if (total % each != 0 || total == 0) lengths.push_back(total % each);
  }
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > total - start) break;
    parts.push_back(narrow(*this, axis, start, length));
    start += length;
  }
  if (start != total || parts.size() != lengths.size()) {
    fail<ValueError>("split: the sizes ({}) do not add up to axis {} of {}", fmt::join(lengths, ", "), axis,
                     to_string(shape()));
  }
  return parts;
}

std::vector<Tensor> Tensor::chunk(int64_t chunks, int axis) const {
  check_rank("chunk", *this, 1);
  if (chunks < 1) fail<ValueError>("chunk: the number of chunks must be positive, but is {}", chunks);
  const int64_t total = shape()[resolve_axis("chunk", axis, ndim())].value();
  return total == 0 ? std::vector<Tensor>(chunks, *this) : split((total - 1) / chunks + 1, axis);
}

Tensor Tensor::diagonal(int64_t offset, int first, int second) const {
  check_rank("diagonal", *this, 2);
  const std::vector<int> pair = resolve_axes("diagonal", {first, second}, ndim());
  const int rank = ndim();
  const Tensor matrices =
      move_axis(move_axis(*this, pair[0], rank - 1), pair[1] - (pair[1] > pair[0] ? 1 : 0), rank - 1);
  const int64_t rows = matrices.size(-2).value();
  const int64_t columns = matrices.size(-1).value();
  offset = std::clamp(offset, -rows, columns);
  const int64_t top = std::max<int64_t>(-offset, 0);
  const int64_t left = std::max<int64_t>(offset, 0);
  const int64_t length = std::min(rows - top, columns - left);
  const Tensor flat = narrow(narrow(matrices, rank - 2, top, length), rank - 1, left, length).flatten(-2);
  return length <= 1 ? flat : primitive::stride(flat, rank - 2, length + 1);
}

}  // namespace gradine
