// Joining, repeating and masking whole tensors. Unlike a view, each result is a tensor of its own.
#include <algorithm>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// Each element of a join chooses among this many inputs at most. Longer lists are joined in stored stages.
constexpr size_t kMostJoined = 8;

/// Selects instead of adding the padded parts, which would turn -0.0 into 0.0.
Tensor join_few(std::span<const Tensor> parts, int axis) {
  Dim total = 0;
  for (const Tensor& part : parts) total = total + part.size(axis);
  const Shape shape = with_size(parts[0].shape(), axis, total);
  const Tensor position = positions(total, axis, parts[0].ndim());
  std::optional<Tensor> joined;
  Dim start = 0;
  for (const Tensor& part : parts) {
    const Tensor placed = primitive::pad(part, with_size(Shape(shape.size(), 0), axis, start), shape);
    joined = joined ? (position < start).where(*joined, placed) : placed;
    start = start + part.size(axis);
  }
  return *joined;
}

Tensor join(std::vector<Tensor> parts, int axis) {
  while (parts.size() > kMostJoined) {
    std::vector<Tensor> stage;
    for (size_t first = 0; first < parts.size(); first += kMostJoined) {
      const auto group = std::span(parts).subspan(first, std::min(kMostJoined, parts.size() - first));
      stage.push_back(group.size() == 1 ? group[0] : join_few(group, axis).contiguous());
    }
    parts = std::move(stage);
  }
  return parts.size() == 1 ? parts[0].clone() : join_few(parts, axis);
}

/// For each element of the last two axes, how far it lies above the main diagonal.
Tensor diagonal_offsets(std::string_view op, const Tensor& x) {
  check_rank(op, x, 2);
  return positions(x.size(-1), 1, 2) - positions(x.size(-2), 0, 2);
}

}  // namespace

Tensor Tensor::cat(const std::vector<Tensor>& tensors, int axis) {
  if (tensors.empty()) fail<ValueError>("cat: needs at least one tensor");
  const Tensor& first = tensors[0];
  check_rank("cat", first, 1);
  axis = resolve_axis("cat", axis, first.ndim());
  DType common = first.dtype();
  for (const Tensor& x : tensors) {
    if (x.ndim() != first.ndim() || with_size(x.shape(), axis, first.size(axis)) != first.shape()) {
      fail<ValueError>("cat: cannot join {} and {} along axis {}: the other sizes must be equal",
                       to_string(first.shape()), to_string(x.shape()), axis);
    }
    common = promote(common, x.dtype());
  }
  std::vector<Tensor> parts;
  for (const Tensor& x : tensors) parts.push_back(x.cast(common));
  return join(std::move(parts), axis);
}

Tensor Tensor::stack(const std::vector<Tensor>& tensors, int axis) {
  if (tensors.empty()) fail<ValueError>("stack: needs at least one tensor");
  axis = resolve_axis("stack", axis, tensors[0].ndim() + 1);
  std::vector<Tensor> parts;
  for (const Tensor& x : tensors) {
    if (x.shape() != tensors[0].shape())
      fail<ValueError>("stack: the shapes {} and {} differ", to_string(tensors[0].shape()), to_string(x.shape()));
    parts.push_back(x.unsqueeze(axis));
  }
  return cat(parts, axis);
}

std::vector<Tensor> Tensor::meshgrid(const std::vector<Tensor>& tensors, Indexing indexing) {
  std::vector<int> axes = axis_range(0, static_cast<int>(tensors.size()));
  if (indexing == Indexing::kXY && axes.size() > 1) std::swap(axes[0], axes[1]);
  Shape shape;
  for (const int axis : axes) {
    if (tensors[axis].ndim() > 1)
      fail<ValueError>("meshgrid: needs vectors, but one shape is {}", to_string(tensors[axis].shape()));
    shape.push_back(tensors[axis].numel());
  }
  std::vector<Tensor> grids;
  for (size_t i = 0; i < tensors.size(); ++i) {
    grids.push_back(reshaped(tensors[i], with_size(Shape(shape.size(), 1), axes[i], shape[axes[i]])).expand(shape));
  }
  return grids;
}

Tensor Tensor::repeat(const Shape& repeats) const {
  check_shape("repeat", repeats);
  const size_t rank = std::max(repeats.size(), shape().size());
  const auto aligned = [&](const Shape& sizes, size_t axis) {
    return axis + sizes.size() < rank ? Dim(1) : sizes[axis + sizes.size() - rank];
  };
  Shape spaced;
  Shape stretched;
  Shape result;
  for (size_t axis = 0; axis < rank; ++axis) {
    spaced.insert(spaced.end(), {1, aligned(shape(), axis)});
    stretched.insert(stretched.end(), {aligned(repeats, axis), aligned(shape(), axis)});
    result.push_back(aligned(repeats, axis) * aligned(shape(), axis));
  }
  return reshaped(reshaped(*this, spaced).expand(stretched), result).clone();
}

Tensor Tensor::repeat_interleave(const Dim& repeats, std::optional<int> axis) const {
  if (repeats.current() < 0) fail<ValueError>("repeat_interleave: cannot repeat {} times", to_string(repeats));
  const int along = axis ? resolve_axis("repeat_interleave", *axis, ndim()) : 0;
  const Tensor spaced = (axis && ndim() > 0 ? *this : flatten()).unsqueeze(along + 1);
  return spaced.expand(with_size(spaced.shape(), along + 1, repeats)).flatten(along, along + 1).clone();
}

Tensor Tensor::roll(const Ints& shifts, const Axes& axes) const {
  if (axes.is_all()) return reshaped(flatten().roll(shifts, 0), shape());
  const std::vector<int64_t> amounts = per_axis("roll", "the shifts", shifts, axes.listed().size());
  Tensor x = *this;
  for (size_t i = 0; i < amounts.size(); ++i) {
    const int axis = resolve_axis("roll", axes.listed()[i], ndim());
    if (ndim() == 0 || size(axis) == 0) continue;
    const Dim wrapped = amounts[i] % size(axis);
    const Dim kept = size(axis) - wrapped;
    if (wrapped != 0) x = cat({narrow(x, axis, kept, wrapped), narrow(x, axis, 0, kept)}, axis);
  }
  return x.is(*this) ? clone() : x;
}

Tensor Tensor::tril(const Dim& diagonal) const {
  return (diagonal_offsets("tril", *this) <= diagonal).where(*this, false);
}
Tensor Tensor::triu(const Dim& diagonal) const {
  return (diagonal_offsets("triu", *this) >= diagonal).where(*this, false);
}

Tensor Tensor::diag() const {
  if (ndim() == 2) return diagonal().clone();
  if (ndim() != 1) fail<ValueError>("diag: needs a vector or a matrix, but the shape is {}", to_string(shape()));
  return (positions(size(0), 0, 2) == positions(size(0), 1, 2)).where(*this, false);
}

}  // namespace gradine
