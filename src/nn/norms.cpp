// The layers that normalise.
#include <algorithm>

#include "gradine/context.h"
#include "gradine/nn.h"
#include "support/fail.h"

namespace gradine::nn {
namespace {

using internal::fail;

Affine identity(const Shape& shape, bool wanted) {
  return wanted ? Affine{Tensor::ones(shape), Tensor::zeros(shape)} : Affine{};
}
Shape as_shape(const Ints& sizes) { return {sizes.values().begin(), sizes.values().end()}; }
Tensor widened(const Tensor& x) { return x.cast(promote(x.dtype(), DType::kFloat32)); }

/// `shape` lines the weight and the bias up with the last axes of `x`.
Tensor scale_and_shift(const Affine& layer, const Tensor& x, const Shape& shape) {
  const Tensor scaled = layer.weight ? x * layer.weight->reshape(shape) : x;
  return layer.bias ? scaled + layer.bias->reshape(shape) : scaled;
}

void check_channels(std::string_view layer, const Tensor& x, const std::optional<Dim>& channels) {
  if (x.ndim() < 2 || (channels && x.size(1) != *channels)) {
    fail<ValueError>("{}: needs the shape (batch, {}, ...), not {}", layer,
                     channels ? to_string(*channels) : "channels", to_string(x.shape()));
  }
}

void blend(const Tensor& running, const Tensor& observed, double momentum) {
  running.assign((running.detach() * (1 - momentum) + observed.detach() * momentum).cast(running.dtype()));
}

/// The variance and the mean of each channel of the batch. While training they join the running statistics.
std::pair<Tensor, Tensor> observe(const BatchNorm& layer, const Tensor& x) {
  std::vector<int> axes{0};
  Dim count = x.size(0);
  for (int axis = 2; axis < x.ndim(); ++axis) {
    axes.push_back(axis);
    count = count * x.size(axis);
  }
  const auto [variance, mean] = widened(x).var_mean(axes, false, 0);
  if (settings().training && layer.running_mean && layer.running_var && count != 0) {
    if (count == 1)
      fail<ValueError>("BatchNorm: training needs more than one value for each channel, but the shape is {}",
                       to_string(x.shape()));
    blend(*layer.running_mean, mean, layer.momentum);
    blend(*layer.running_var, variance * count / (count - 1), layer.momentum);
    layer.num_batches_tracked.assign(layer.num_batches_tracked + 1);
  }
  return {variance, mean};
}

}  // namespace

State Affine::state() const { return collect({{"weight", weight}, {"bias", bias}}); }

BatchNorm::BatchNorm(int64_t channels, double eps, bool affine, bool track_running_stats, double momentum)
    : Affine(identity({channels}, affine)),
      eps(eps),
      momentum(momentum),
      num_batches_tracked(Tensor::zeros({}, DType::kInt64).is_param_(false)) {
  if (!track_running_stats) return;
  running_mean = Tensor::zeros({channels}).is_param_(false);
  running_var = Tensor::ones({channels}).is_param_(false);
}

Tensor BatchNorm::operator()(const Tensor& x) const {
  const std::optional<Tensor>& sized = weight ? weight : running_mean;
  check_channels("BatchNorm", x, sized ? std::optional(sized->numel()) : std::nullopt);
  const bool remembers = !settings().training && running_mean && running_var;
  const auto [variance, mean] =
      remembers ? std::pair(widened(*running_var), widened(*running_mean)) : observe(*this, x);
  const Tensor result = x.batchnorm(weight, bias, mean, (variance + eps).rsqrt());
  return x.is_floating_point() ? result.cast(x.dtype()) : result;
}

State BatchNorm::state() const {
  return collect({{"", Affine(*this)},
                  {"num_batches_tracked", num_batches_tracked},
                  {"running_mean", running_mean},
                  {"running_var", running_var}});
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, double eps, bool affine)
    : Affine(identity({num_channels}, affine)), num_groups(num_groups), num_channels(num_channels), eps(eps) {
  if (num_groups < 1 || num_channels % num_groups != 0)
    fail<ValueError>("GroupNorm: cannot split {} channels into {} groups", num_channels, num_groups);
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  check_channels("GroupNorm", x, num_channels);
  Shape channels(x.ndim() - 1, 1);
  channels[0] = num_channels;
  return scale_and_shift(*this, x.unflatten(1, {num_groups, -1}).flatten(2).layernorm(-1, eps).reshape(x.shape()),
                         channels);
}

LayerNorm::LayerNorm(const Ints& normalized_shape, double eps, bool elementwise_affine)
    : Affine(identity(as_shape(normalized_shape), elementwise_affine)),
      normalized_shape(as_shape(normalized_shape)),
      eps(eps) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  if (normalized_shape.size() > x.shape().size() ||
      !std::equal(normalized_shape.rbegin(), normalized_shape.rend(), x.shape().rbegin())) {
    fail<ValueError>("LayerNorm: the shape {} does not end in {}", to_string(x.shape()), to_string(normalized_shape));
  }
  std::vector<int> axes;
  for (int axis = -static_cast<int>(normalized_shape.size()); axis < 0; ++axis) axes.push_back(axis);
  return scale_and_shift(*this, x.layernorm(axes, eps), normalized_shape);
}

Tensor LayerNorm2d::operator()(const Tensor& x) const {
  if (x.ndim() != 4)
    fail<ValueError>("LayerNorm2d: needs the shape (batch, channels, height, width), not {}", to_string(x.shape()));
  return LayerNorm::operator()(x.permute({0, 2, 3, 1})).permute({0, 3, 1, 2});
}

RMSNorm::RMSNorm(int64_t size, double eps, bool elementwise_affine)
    : eps(eps), weight(identity({size}, elementwise_affine).weight) {}

Tensor RMSNorm::operator()(const Tensor& x) const {
  if (weight && (x.ndim() == 0 || x.size(-1) != weight->numel())) {
    fail<ValueError>("RMSNorm: the shape {} does not end in {}", to_string(x.shape()), to_string(weight->shape()));
  }
  const Tensor wide = widened(x);
  const Tensor normal = wide * (wide.square().mean(-1, kKeepDim) + eps).rsqrt();
  const Tensor narrowed = x.is_floating_point() ? normal.cast(x.dtype()) : normal;
  return weight ? narrowed * *weight : narrowed;
}

State RMSNorm::state() const { return collect({{"weight", weight}}); }

}  // namespace gradine::nn
