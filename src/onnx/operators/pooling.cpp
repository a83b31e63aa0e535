// Pools.
#include <algorithm>

#include "onnx/operators.h"
#include "onnx/operators/operands.h"
#include "onnx/operators/windows.h"
#include "support/arithmetic.h"
#include "tensor/ops/common.h"

namespace gradine::internal::onnx {
namespace {

Windows pool_windows(const Call& call) { return Windows::over(call, call[0], call.integers("kernel_shape")); }

PoolOptions pool_options(const Call& call, const Windows& windows) {
  return {.stride = windows.strides,
          .padding = windows.padding(),
          .dilation = windows.dilations,
          .ceil_mode = call.flag("ceil_mode"),
          .count_include_pad = call.flag("count_include_pad")};
}

Tensor to_column_major(Tensor places, const std::vector<int64_t>& sizes) {
  Tensor result = places.zeros_like();
  for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
    result = result * *size + places % *size;
    places = places.floor_div(*size);
  }
  return result;
}

Values max_pool(const Call& call) {
  const Tensor x = call[0];
  const Windows windows = pool_windows(call);
  if (!call.wants(1)) return {x.max_pool2d(windows.kernel, pool_options(call, windows))};
  const auto [maxima, in_plane] = x.max_pool2d_with_indices(windows.kernel, pool_options(call, windows));
  Tensor places = in_plane.cast(DType::kInt64);
  if (call.flag("storage_order")) places = to_column_major(places, spatial_sizes(x));
  const Tensor planes = laid_along(positions_below(x.size(0), x), 0, x.ndim()) * x.size(1) +
                        laid_along(positions_below(x.size(1), x), 1, x.ndim());
  return {maxima, planes * x.flatten(2).size(2) + places};
}

Values average_pool(const Call& call) {
  const Windows windows = pool_windows(call);
  return {call[0].avg_pool2d(windows.kernel, pool_options(call, windows))};
}

double order_of_norm(const Call& call) {
  const int64_t p = call.integer("p", 2);
  require(p > 0, "p must be positive, but is {}", p);
  return static_cast<double>(p);
}

Values lp_pool(const Call& call) {
  Tensor x = call[0];
  Windows windows = pool_windows(call);
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const int64_t end = windows.before[axis] + x.size(2 + axis).value();
    const int64_t room = end + windows.after[axis] - windows.extent(axis);
    // A last, partial window counts only if it starts within the input.
    const int64_t last_start = round_up(room, windows.strides[axis]);
    if (call.flag("ceil_mode") && last_start < end) windows.after[axis] += last_start - room;
  }
  const Ints padding = windows.padding();
  x = x.pad_last(Shape(padding.values().begin(), padding.values().end()));
  for (int axis = 0; axis < windows.rank(); ++axis) {
    x = x.unfold(2 + axis, windows.extent(axis), windows.strides[axis]);
    x = x[{kEllipsis, Slice{.step = windows.dilations[axis]}}];
  }
  return {x.norm(order_of_norm(call), ops::axis_range(2 + windows.rank(), x.ndim()))};
}

std::vector<int> spatial_axes(const Call& call) {
  return ops::axis_range(2, of_least_rank(call[0], 2, "the input").ndim());
}

Values global_average_pool(const Call& call) { return {call[0].mean(spatial_axes(call), kKeepDim)}; }
Values global_max_pool(const Call& call) { return {call[0].max(spatial_axes(call), kKeepDim)}; }
Values global_lp_pool(const Call& call) { return {call[0].norm(order_of_norm(call), spatial_axes(call), kKeepDim)}; }

/// The indices count through the shape that the windows cover. A larger `output_shape` adds zeros at the ends.
Values max_unpool(const Call& call) {
  const Windows windows(call, call.integers("kernel_shape"));
  const Tensor x = of_rank(call[0], 2 + windows.rank(), "the input");
  Shape covered = x.shape();
  for (int axis = 0; axis < windows.rank(); ++axis)
    covered[2 + axis] = windows.covered(axis, x.size(2 + axis).value()) - windows.before[axis] - windows.after[axis];
  const Shape wanted = call.has(2) ? call.sizes(2) : covered;
  require(wanted.size() == covered.size(), "output_shape must have {} entries, but is {}", covered.size(),
          to_string(wanted));
  for (int axis = 2; axis < x.ndim(); ++axis) covered[axis] = std::min(covered[axis].value(), wanted[axis].value());
  const Tensor places = of_shape(call[1], x.shape(), "the indices").flatten();
  const Tensor spread = Tensor::zeros(covered, x.dtype(), x.device()).flatten().scatter(0, places, x.flatten());
  return {spread.reshape(covered).pad_to(wanted)};
}

constexpr Operator kOperators[] = {
    {"MaxPool", 1, max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"AveragePool", 1, average_pool, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"LpPool", 2, lp_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"GlobalAveragePool", 1, global_average_pool},
    {"GlobalMaxPool", 1, global_max_pool},
    {"GlobalLpPool", 2, global_lp_pool, "p"},
    {"MaxUnpool", 9, max_unpool, "kernel_shape pads strides", 1},
};

}  // namespace

Operators pooling_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
