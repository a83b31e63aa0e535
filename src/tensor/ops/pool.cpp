// Pooling and resizing.
#include <algorithm>

#include "tensor/ops/common.h"
#include "tensor/ops/window.h"

namespace gradine {
using namespace internal::ops;
namespace {

Window pool_window(std::string_view op, const Tensor& x, const Ints& kernel_size, const PoolOptions& options) {
  const std::vector<int64_t> kernel =
      kernel_size.is_single() ? per_axis(op, "the kernel size", kernel_size, 2) : kernel_size.values();
  Window window(op, kernel, options.stride.values().empty() ? Ints(kernel) : options.stride, options.dilation,
                options.padding);
  check_rank(op, x, window.rank());
  return window;
}

/// In ceil mode, pads the end further for a last, partial window, provided that it starts within the input.
Window rounded(Window window, const Tensor& x, bool ceil_mode) {
  for (int axis = 0; ceil_mode && axis < window.rank(); ++axis) {
    const int64_t end = window.before[axis] + x.size(axis - window.rank()).value();
    const int64_t room = end + window.after[axis] - window.extent(axis);
    const int64_t shortfall = (Dim(-room) % window.stride[axis]).value();
    if (room + shortfall < end) window.after[axis] += shortfall;
  }
  return window;
}

Shape spatial_shape(const Tensor& x, int rank) { return {x.shape().end() - rank, x.shape().end()}; }

/// Combines the taps of each window.
Tensor pool(Op combine, const Tensor& windows, int rank) {
  const std::vector<int> taps = axis_range(windows.ndim() - rank, windows.ndim());
  if (windows.dtype() == DType::kBool) return reduced(combine, windows, taps, false);
  const auto ties = combine == Op::kMax ? primitive::Ties::kFirst : primitive::Ties::kShared;
  return reshaped(primitive::reduce(combine, windows, taps, ties), without_axes(windows.shape(), taps));
}

Tensor pad_lowest_and_slide(const Window& window, const Tensor& x) {
  return window.slide(x, x.dtype() == DType::kBool ? Scalar(false) : lowest(x.dtype()));
}

Tensor resize_axis(const Tensor& x, int axis, int64_t size, Interpolation mode, bool align_corners) {
  const int64_t old_size = x.size(axis).value();
  if (size < 1 || old_size < 1)
    fail<ValueError>("interpolate: cannot resize axis {} of {} to {}", axis, to_string(x.shape()), size);
  const Tensor target = primitive::iota(size).cast(mode == Interpolation::kLinear ? x.dtype() : DType::kFloat32);
  const double scale = static_cast<double>(old_size) / static_cast<double>(size);
  const auto at = [&](const Tensor& place) { return take(x, axis, place.cast(DType::kInt64).minimum(old_size - 1)); };
  if (mode == Interpolation::kNearest) return at(target * scale);
  if (mode == Interpolation::kNearestExact) return at((target + 0.5) * scale);

  const double corner_scale = static_cast<double>(old_size - 1) / static_cast<double>(std::max<int64_t>(size - 1, 1));
  const Tensor source = align_corners ? target * corner_scale : ((target + 0.5) * scale - 0.5).maximum(0);
  const Tensor lower = source.floor();
  const Tensor part = reshaped(source - lower, with_size(Shape(x.ndim(), 1), axis, size));
  return at(lower) * (1 - part) + at(lower + 1) * part;
}

}  // namespace

Tensor Tensor::avg_pool2d(const Ints& kernel_size, const PoolOptions& options) const {
  const Window given = pool_window("avg_pool2d", *this, kernel_size, options);
  const Window window = rounded(given, *this, options.ceil_mode);
  const int rank = window.rank();
  const DType result = float_dtype(dtype());
  const Tensor total = pool(Op::kAdd, window.slide(cast(accumulator_dtype(result))), rank);
  if (options.count_include_pad && window.after == given.after) {
    return (total / gradine::numel(Shape(window.kernel.begin(), window.kernel.end()))).cast(result);
  }
  Tensor counted = primitive::constant(1, total.dtype()).expand(spatial_shape(*this, rank));
  Window uncounted = window;
  if (options.count_include_pad) {  // what ceil mode adds never counts
    counted = given.pad(counted, 1);
    for (int axis = 0; axis < rank; ++axis) {
      uncounted.before[axis] = 0;
      uncounted.after[axis] -= given.after[axis];
    }
  }
  return (total / pool(Op::kAdd, uncounted.slide(counted), rank)).cast(result);
}

Tensor Tensor::max_pool2d(const Ints& kernel_size, const PoolOptions& options) const {
  const Window window = rounded(pool_window("max_pool2d", *this, kernel_size, options), *this, options.ceil_mode);
  return pool(Op::kMax, pad_lowest_and_slide(window, *this), window.rank());
}

std::pair<Tensor, Tensor> Tensor::max_pool2d_with_indices(const Ints& kernel_size, const PoolOptions& options) const {
  const Window window = rounded(pool_window("max_pool2d", *this, kernel_size, options), *this, options.ceil_mode);
  const Tensor windows = pad_lowest_and_slide(window, *this);
  const Tensor best = pool(Op::kMax, windows, window.rank());
  Shape beside_taps = best.shape();
  beside_taps.resize(windows.ndim(), 1);
  const Shape spatial = spatial_shape(*this, window.rank());
  const Scalar nowhere = highest(DType::kInt32);
  const Tensor places =
      window.slide(reshaped(primitive::iota(gradine::numel(spatial)), spatial).cast(DType::kInt32), nowhere);
  const Tensor wins = (windows == reshaped(best, beside_taps)) | windows.isnan();
  return {best, pool(Op::kMin, wins.where(places, nowhere), window.rank())};
}

Tensor Tensor::max_unpool2d(const Tensor& indices, const Ints& kernel_size, const PoolOptions& options,
                            const std::optional<Shape>& output_size) const {
  const Window window = pool_window("max_unpool2d", *this, kernel_size, options);
  const int rank = window.rank();
  check_integers(window.op, "the indices", indices);
  if (indices.shape() != shape()) {
    fail<ValueError>("max_unpool2d: the indices {} must have the input's shape {}", to_string(indices.shape()),
                     to_string(shape()));
  }
  if (output_size && std::ssize(*output_size) < rank)
    fail<ValueError>("max_unpool2d: the output size {} needs {} axes", to_string(*output_size), rank);
  Shape result = shape();
  for (int axis = 0; axis < rank; ++axis) {
    const Dim covered = (size(axis - rank) - 1) * window.stride[axis] + window.extent(axis);
    result.end()[axis - rank] =
        output_size ? output_size->end()[axis - rank] : covered - window.before[axis] - window.after[axis];
  }
  check_shape(window.op, result);
  const Tensor blank = zeros(result, dtype(), device()).flatten(-rank);
  const Tensor spread = blank.scatter(-1, indices.flatten(-rank), flatten(-rank));
  return reshaped(spread, result).cast(is_floating_point() ? dtype() : accumulator_dtype(dtype()));
}

Tensor Tensor::interpolate(const Shape& size, Interpolation mode, bool align_corners) const {
  if (size.empty() || size.size() > shape().size()) {
    fail<ValueError>("interpolate: {} is not a size for the last axes of {}", to_string(size), to_string(shape()));
  }
  const bool blends = mode == Interpolation::kLinear;
  if (align_corners && !blends) fail<ValueError>("interpolate: align_corners needs the linear mode");
  Tensor x = blends ? cast(working_dtype(dtype())) : *this;
  for (int back = 1; back <= std::ssize(size); ++back)
    x = resize_axis(x, ndim() - back, size.end()[-back].value(), mode, align_corners);
  return (blends && !is_floating_point() ? x.round() : x).cast(dtype());
}

}  // namespace gradine
