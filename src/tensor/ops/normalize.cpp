// Normalisations.
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;

Tensor Tensor::layernorm(const Axes& axes, double eps) const {
  const std::vector<int> over = resolve_axes("layernorm", axes, ndim());
  return in_float(*this, [&](const Tensor& x) {
    const auto [variance, average] = x.var_mean(over, kKeepDim, 0);
    return (x - average) * (variance + eps).rsqrt();
  });
}

Tensor Tensor::batchnorm(const std::optional<Tensor>& weight, const std::optional<Tensor>& bias, const Tensor& mean,
                         const Tensor& invstd, const Axes& axes) const {
  Shape channels(ndim(), 1);
  for (const int axis : resolve_axes("batchnorm", axes, ndim())) channels[axis] = size(axis);
  const auto aligned = [&](const Tensor& x) {
    if (x.numel() == gradine::numel(channels)) return reshaped(x, channels);
    if (x.ndim() != ndim() && x.numel() != 1) {
      fail<ValueError>("batchnorm: a tensor of shape {} does not match the channels {} of {}", to_string(x.shape()),
                       to_string(channels), to_string(shape()));
    }
    return x;
  };
  const Tensor scaled = (*this - aligned(mean)) * (weight ? aligned(invstd) * aligned(*weight) : aligned(invstd));
  return bias ? scaled + aligned(*bias) : scaled;
}

Tensor Tensor::normalize(double p, int axis, double eps) const {
  axis = resolve_axis("normalize", axis, ndim());
  return in_float(*this, [&](const Tensor& x) { return x / x.norm(p, axis, kKeepDim).clamp(eps); });
}

Tensor Tensor::sequential(const std::vector<std::function<Tensor(const Tensor&)>>& layers) const {
  Tensor x = *this;
  for (const auto& layer : layers) x = layer(x);
  return x;
}

}  // namespace gradine
