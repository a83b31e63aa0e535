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

/// Both factors become (batch, group, output channel, position..., input channel, tap...), with 1 where they lack an
/// axis.
Tensor convolve(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups) {
  const int rank = window.rank();
  const Tensor patches = move_axis(window.slide(x).unflatten(1, {groups, 1, weight.size(1)}), 3, 3 + rank);
  Shape filter_shape{1, groups, weight.size(0) / groups};
  filter_shape.resize(3 + rank, 1);
  filter_shape.insert(filter_shape.end(), weight.shape().begin() + 1, weight.shape().end());
  return contract(window.op, patches, reshaped(weight, filter_shape), 1 + rank).flatten(1, 2);
}

/// Each position adds its own multiple of the filter to the result, so no zeros are put between them. Both factors
/// become (batch, group, output channel, position..., tap..., input channel).
Tensor convolve_transposed(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups,
                           const std::vector<int64_t>& extra) {
  const int rank = window.rank();
  Shape image_shape{x.size(0), groups, weight.size(0) / groups, 1};
  Shape filter_shape{1, groups, weight.size(0) / groups, weight.size(1)};
  image_shape.insert(image_shape.end(), x.shape().begin() + 2, x.shape().end());
  image_shape.resize(4 + 2 * rank, 1);
  filter_shape.resize(4 + rank, 1);
  filter_shape.insert(filter_shape.end(), weight.shape().begin() + 2, weight.shape().end());
  const auto aligned = [&](const Tensor& factor, const Shape& shape) {
    return move_axis(reshaped(factor, shape), 2, 3 + 2 * rank);
  };
  // Where vectors will run along the output channels, the input channels are best read side by side.
  const Tensor image = aligned(x, image_shape);
  const Tensor parts = contract(window.op, weight.size(1).max() >= 8 ? primitive::row_major(image) : image,
                                aligned(weight, filter_shape), 1);

  Shape sizes;
  DimPairs padding(3, {0, 0});
  for (int axis = 0; axis < rank; ++axis) {
    sizes.push_back(larger(x.size(2 + axis) - 1, 0) * window.stride[axis] + window.extent(axis) + extra[axis]);
    if (x.size(2 + axis) == 0 || !holds_at_most(window.before[axis] + window.after[axis] + 1, sizes.back())) {
      fail<ValueError>("{}: the input {} and the padding leave nothing of the result", window.op, to_string(x.shape()));
    }
    padding.emplace_back(-window.before[axis], -window.after[axis]);
  }
  return primitive::overlap_add(parts, sizes, window.stride, window.dilation).pad(padding).flatten(1, 2);
}

/// Runs `sum` on a batch and in the accumulator's dtype, and adds the bias.
template <class Sum>
Tensor with_bias(std::string_view op, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                 OptionalDType dtype, const Sum& sum) {
  DType common = promote(x.dtype(), weight.dtype());
  const DType wide = dtype.value_or(accumulator_dtype(common));
  const bool is_batch = x.ndim() == weight.ndim();
  Tensor result = sum((is_batch ? x : x.unsqueeze(0)).cast(wide), weight.cast(wide));
  if (bias) {
    if (bias->numel() != result.size(1)) {
      fail<ValueError>("{}: the bias {} needs one element for each of {} output channels", op, to_string(bias->shape()),
                       to_string(result.size(1)));
    }
    result = result + reshaped(*bias, with_size(Shape(result.ndim(), 1), 1, result.size(1)));
    common = promote(common, bias->dtype());
  }
  result = result.cast(dtype.value_or(is_float(common) ? common : result.dtype()));
  return is_batch ? result : result.squeeze(0);
}

}  // namespace

Tensor Tensor::conv2d(const Tensor& weight, const std::optional<Tensor>& bias, const ConvOptions& options) const {
  const Window window("conv2d", kernel_of("conv2d", *this, weight, options.groups), options.stride, options.dilation,
                      options.padding);
  check_channels(window.op, *this, weight, weight.size(1) * options.groups);
  return with_bias(window.op, *this, weight, bias, options.dtype,
                   [&](const Tensor& x, const Tensor& filter) { return convolve(x, filter, window, options.groups); });
}

Tensor Tensor::conv_transpose2d(const Tensor& weight, const std::optional<Tensor>& bias,
                                const ConvOptions& options) const {
  constexpr std::string_view kOp = "conv_transpose2d";
  const Window window(kOp, kernel_of(kOp, *this, weight, options.groups), options.stride, options.dilation,
                      options.padding);
  check_channels(kOp, *this, weight, weight.size(0));
  const std::vector<int64_t> extra = per_axis(kOp, "the output padding", options.output_padding, window.rank());
  for (const int64_t each : extra) {
    if (each < 0) fail<ValueError>("{}: the output padding must not be negative, but is {}", kOp, each);
  }
  return with_bias(kOp, *this, weight, bias, options.dtype, [&](const Tensor& x, const Tensor& filter) {
    return convolve_transposed(x, filter, window, options.groups, extra);
  });
}

}  // namespace gradine
