// Convolutions, over any number of spatial axes.
#include "tensor/ops/common.h"
#include "tensor/ops/window.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// Checks what both kinds of convolution need, and returns the kernel's sizes.
std::vector<int64_t> kernel_of(std::string_view op, const Tensor& x, const Tensor& weight, int64_t groups) {
  if (weight.ndim() < 3 || (x.ndim() != weight.ndim() && x.ndim() != weight.ndim() - 1)) {
    fail<ValueError>("{}: the input {} and the weight {} need the same spatial axes, at least one", op,
                     to_string(x.shape()), to_string(weight.shape()));
  }
  if (groups < 1 || weight.size(0) % groups != 0)
    fail<ValueError>("{}: cannot split the weight {} into {} groups", op, to_string(weight.shape()), groups);
  std::vector<int64_t> kernel;
  for (int axis = 2; axis < weight.ndim(); ++axis) kernel.push_back(weight.size(axis).value());
  return kernel;
}

void check_channels(std::string_view op, const Tensor& x, const Tensor& weight, const Dim& needed) {
  const Dim channels = x.size(1 - weight.ndim());
  if (channels != needed) {
    fail<ValueError>("{}: the input {} has {} channels, but the weight {} takes {}", op, to_string(x.shape()),
                     to_string(channels), to_string(weight.shape()), to_string(needed));
  }
}

Tensor convolve(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias, const Window& window,
                const ConvOptions& options) {
  if (x.ndim() < weight.ndim()) return convolve(x.unsqueeze(0), weight, bias, window, options).squeeze(0);
  const int rank = window.rank();
  const Dim outputs = weight.size(0);
  if (bias && bias->numel() != outputs) {
    fail<ValueError>("{}: the bias {} needs one element for each of {} output channels", window.op,
                     to_string(bias->shape()), to_string(outputs));
  }
  DType common = promote(x.dtype(), weight.dtype());
  const DType wide = options.dtype.value_or(accumulator_dtype(common));

  // Both become (batch, group, output channel, position..., input channel, tap...), with 1 where they lack an axis.
  const Tensor patches =
      move_axis(window.slide(x.cast(wide)).unflatten(1, {options.groups, 1, weight.size(1)}), 3, 3 + rank);
  Shape filter_shape{1, options.groups, outputs / options.groups};
  filter_shape.resize(3 + rank, 1);
  filter_shape.insert(filter_shape.end(), weight.shape().begin() + 1, weight.shape().end());
  Tensor result = contract(window.op, patches, reshaped(weight.cast(wide), filter_shape), 1 + rank).flatten(1, 2);

  if (bias) {
    result = result + reshaped(*bias, with_size(Shape(2 + rank, 1), 1, outputs));
    common = promote(common, bias->dtype());
  }
  return result.cast(options.dtype.value_or(is_float(common) ? common : result.dtype()));
}

/// Puts step - 1 zeros between the neighbours along `axis`.
Tensor spread(const Tensor& x, int axis, int64_t step) {
  if (step == 1) return x;
  const Tensor spaced = x.unsqueeze(axis + 1);
  const Tensor flat = spaced.pad_to(with_size(spaced.shape(), axis + 1, step)).flatten(axis, axis + 1);
  return narrow(flat, axis, 0, larger(flat.size(axis) - (step - 1), 0));
}

}  // namespace

Tensor Tensor::conv2d(const Tensor& weight, const std::optional<Tensor>& bias, const ConvOptions& options) const {
  const Window window("conv2d", kernel_of("conv2d", *this, weight, options.groups), options.stride, options.dilation,
                      options.padding);
  check_channels(window.op, *this, weight, weight.size(1) * options.groups);
  return convolve(*this, weight, bias, window, options);
}

Tensor Tensor::conv_transpose2d(const Tensor& weight, const std::optional<Tensor>& bias,
                                const ConvOptions& options) const {
  constexpr std::string_view kOp = "conv_transpose2d";
  Window window(kOp, kernel_of(kOp, *this, weight, options.groups), options.stride, options.dilation, options.padding);
  check_channels(kOp, *this, weight, weight.size(0));
  const std::vector<int64_t> extra = per_axis(kOp, "the output padding", options.output_padding, window.rank());
  Tensor x = *this;
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (extra[axis] < 0) fail<ValueError>("{}: the output padding must not be negative, but is {}", kOp, extra[axis]);
    x = spread(x, ndim() - window.rank() + axis, window.stride[axis]);
    window.stride[axis] = 1;
    window.before[axis] = window.extent(axis) - 1 - window.before[axis];
    window.after[axis] = window.extent(axis) - 1 - window.after[axis] + extra[axis];
  }
  const Tensor swapped =
      weight.unflatten(0, {options.groups, weight.size(0) / options.groups}).transpose(1, 2).flatten(0, 1);
  return convolve(x, swapped.flip(axis_range(2, weight.ndim())), bias, window, options);
}

}  // namespace gradine
