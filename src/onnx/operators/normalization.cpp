// Normalisations. Statistics are taken in float32 at least, whatever `stash_type` allows.
#include <algorithm>

#include "onnx/operators.h"
#include "onnx/operators/operands.h"
#include "tensor/ops/common.h"

namespace gradine::internal::onnx {
namespace {

/// The default of `epsilon`, as a file would hold it.
constexpr double kEpsilon = 1e-5F;

DType stash_dtype(const Call& call) { return call.dtype("stash_type", DType::kFloat32); }
Tensor stashed(const Call& call, const Tensor& x) {
  return stash_dtype(call) == DType::kFloat64 ? x.cast(DType::kFloat64) : widened(x);
}

/// `parameter`, which has an element for each index of the `count` axes of `x` after the first, to go beside `x`.
Tensor for_channels(const Tensor& parameter, const Tensor& x, std::string_view what, int count = 1) {
  Shape shape(x.shape().begin() + 1, x.shape().begin() + 1 + count);
  of_shape(parameter, shape, what);
  shape.resize(x.shape().size() - 1, 1);
  return parameter.cast(x.dtype()).reshape(shape);
}

Values batch_normalization(const Call& call) {
  const Tensor given = of_least_rank(call[0], 1, "the input");
  const Tensor x = widened(given.ndim() == 1 ? given.unsqueeze(1) : given);
  const int kept = call.flag("spatial", true) ? 1 : x.ndim() - 1;
  const Tensor weight = for_channels(call[1], x, "the scale", kept);
  const Tensor bias = for_channels(call[2], x, "the bias", kept);
  const Tensor running_mean = for_channels(call[3], x, "the mean", kept);
  const Tensor running_variance = for_channels(call[4], x, "the variance", kept);
  const double epsilon = call.real("epsilon", kEpsilon);
  const auto like = [](const Tensor& result, const Tensor& model) {
    return result.reshape(model.shape()).cast(model.dtype());
  };

  const bool wants_statistics = call.wants(1) || call.wants(2) || call.wants(3) || call.wants(4);
  if (!call.flag("training_mode", call.opset() < 14 && wants_statistics)) {
    require(!wants_statistics, "there are outputs after the first only in training_mode");
    // A replay reuses these two, which leaves one multiply-add in a convolution's kernel, as a bias would.
    const Tensor scale = weight * (running_variance + epsilon).rsqrt();
    const Tensor shift = bias - running_mean * scale;
    return {like(x * scale + shift, given)};
  }
  std::vector<int> axes = ops::axis_range(1 + kept, x.ndim());
  axes.insert(axes.begin(), 0);
  const auto [variance, mean] = x.var_mean(axes, kKeepDim, 0);
  const Tensor result = x.batchnorm(weight, bias, mean, (variance + epsilon).rsqrt(), ops::axis_range(1, 1 + kept));
  const double momentum = call.real("momentum", 0.9F);
  return {like(result, given), like(running_mean * momentum + mean * (1 - momentum), call[3]),
          like(running_variance * momentum + variance * (1 - momentum), call[4]), like(mean, call[3]),
          like(variance, call[4])};
}

Tensor scale_and_shift(const Call& call, const Tensor& normal) {
  return normal * for_channels(call[1], normal, "the scale") + for_channels(call[2], normal, "the bias");
}

Values instance_normalization(const Call& call) {
  const Tensor x = widened(of_least_rank(call[0], 3, "the input"));
  const Tensor normal = x.layernorm(ops::axis_range(2, x.ndim()), call.real("epsilon", kEpsilon));
  return {scale_and_shift(call, normal).cast(call[0].dtype())};
}

Values group_normalization(const Call& call) {
  const Tensor x = stashed(call, of_least_rank(call[0], 2, "the input"));
  const int64_t channels = x.size(1).value();
  const int64_t groups = call.integer("num_groups");
  require(groups > 0 && channels % groups == 0, "num_groups is {}, which does not divide {} channels", groups,
          channels);
  const Tensor grouped = x.unflatten(1, {groups, channels / groups});
  const Tensor normal = grouped.layernorm(ops::axis_range(2, grouped.ndim()), call.real("epsilon", kEpsilon));
  // Before version 21 the scale and the bias have an element for each group, and from then on for each channel.
  const Tensor result = scale_and_shift(call, call.opset() < 21 ? normal : normal.flatten(1, 2));
  return {result.reshape(x.shape()).cast(call[0].dtype())};
}

/// A normalisation over the last axes.
struct Rows {
  Tensor x;
  std::vector<int> axes;
  double epsilon;

  static Rows of(const Call& call) {
    const Tensor x = stashed(call, call[0]);
    return {x, ops::axis_range(call.axis("axis", x.ndim(), -1), x.ndim()), call.real("epsilon", kEpsilon)};
  }

  Tensor mean() const { return x.mean(axes, kKeepDim); }
  Tensor inverse_deviation() const { return (x.var(axes, kKeepDim, 0) + epsilon).rsqrt(); }
  Tensor inverse_root_mean_square() const { return (x.square().mean(axes, kKeepDim) + epsilon).rsqrt(); }

  Tensor layer_normal(const Tensor& scale, const std::optional<Tensor>& bias) const {
    const Tensor scaled = x.layernorm(axes, epsilon) * scale;
    return of_shape(bias ? scaled + *bias : scaled, x.shape(), "the input, scaled and shifted,");
  }
  Tensor rms_normal(const Tensor& scale) const {
    return of_shape(x * inverse_root_mean_square() * scale, x.shape(), "the input, scaled,");
  }
};

Values layer_normalization(const Call& call) {
  const Rows rows = Rows::of(call);
  const Tensor result = rows.layer_normal(call[1], call.optional(2)).cast(call[0].dtype());
  if (call.output_count() == 1) return {result};
  return {result, rows.mean().cast(stash_dtype(call)), rows.inverse_deviation().cast(stash_dtype(call))};
}

Values rms_normalization(const Call& call) {
  const Rows rows = Rows::of(call);
  const Tensor result = rows.rms_normal(call[1]).cast(call[1].dtype());
  if (call.output_count() == 1) return {result};
  return {result, rows.inverse_root_mean_square().cast(stash_dtype(call))};
}

/// The sum of the input, the residual and the bias, which ONNX Runtime's optimiser fuses with a normalisation.
Rows with_residual(const Call& call, size_t bias) {
  const Tensor sum = widened(call[0]) + call[1];
  return {call.has(bias) ? sum + call[bias] : sum, {-1}, call.real("epsilon", 1e-12F)};
}

Values skip_layer_normalization(const Call& call) {
  const Rows rows = with_residual(call, 4);
  const Tensor result = rows.layer_normal(call[2], call.optional(3)).cast(call[0].dtype());
  if (call.output_count() == 1) return {result};
  return {result, rows.mean(), rows.inverse_deviation(), rows.x.cast(result.dtype())};
}

Values skip_rms_normalization(const Call& call) {
  require(!call.wants(1), "this normalisation has no mean to give");
  const Rows rows = with_residual(call, 3);
  const Tensor result = rows.rms_normal(call[2]).cast(call[0].dtype());
  return {result, Value(), rows.inverse_root_mean_square(), rows.x.cast(result.dtype())};
}

Values lp_normalization(const Call& call) {
  const Tensor x = widened(call[0]);
  const int64_t p = call.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, but is {}", p);
  const Tensor norm = x.norm(static_cast<double>(p), call.axis("axis", x.ndim(), -1), kKeepDim);
  return {(x / (norm == 0).where(1, norm)).cast(call[0].dtype())};
}

Values mean_variance_normalization(const Call& call) {
  const Tensor x = widened(call[0]);
  std::vector<int> axes =
      checked_axes(call.has("axes") ? call.integers("axes") : std::vector<int64_t>{0, 2, 3}, x.ndim());
  if (axes.empty()) axes = ops::axis_range(0, x.ndim());
  const auto [deviation, mean] = x.std_mean(axes, kKeepDim, 0);
  return {((x - mean) / (deviation + 1e-9)).cast(call[0].dtype())};
}

Values local_response_normalization(const Call& call) {
  const Tensor x = widened(of_least_rank(call[0], 2, "the input"));
  const int64_t size = call.integer("size");
  require(size > 0, "size must be positive, but is {}", size);
  const int64_t channels = x.size(1).value();
  const int64_t before = std::min((size - 1) / 2, channels);
  const int64_t after = std::min(size / 2, channels);
  DimPairs padding(x.shape().size(), {0, 0});
  padding[1] = {before, after};
  const Tensor squares = x.square().pad(padding).unfold(1, before + 1 + after, 1).sum(-1);
  const Tensor base = squares * (call.real("alpha", 1e-4F) / static_cast<double>(size)) + call.real("bias", 1);
  return {(x * base.pow(-call.real("beta", 0.75))).cast(call[0].dtype())};
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", 1, batch_normalization, "consumed_inputs epsilon is_test momentum spatial", 3},
    {"BatchNormalization", 14, batch_normalization, "epsilon momentum training_mode", 3},
    {"InstanceNormalization", 1, instance_normalization, "consumed_inputs epsilon"},
    {"GroupNormalization", 18, group_normalization, "epsilon num_groups stash_type"},
    {"LayerNormalization", 1, layer_normalization, "axis epsilon stash_type"},  // ONNX Runtime had it before version 17
    {"RMSNormalization", 23, rms_normalization, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", 1, rms_normalization, "axis epsilon stash_type"},
    {"com.microsoft.SkipLayerNormalization", 1, skip_layer_normalization, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_rms_normalization, "epsilon"},
    {"LpNormalization", 1, lp_normalization, "axis p"},
    {"MeanVarianceNormalization", 9, mean_variance_normalization, "axes"},
    {"LRN", 1, local_response_normalization, "alpha beta bias size"},
};

}  // namespace

Operators normalization_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
