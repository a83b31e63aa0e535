// What is done to gradients between `backward` and an optimiser's step: clipping and loss scaling.
#include <algorithm>
#include <unordered_set>

#include "distributed/hooks.h"
#include "gradine/optim.h"
#include "nn/beside.h"
#include "support/fail.h"
#include "tensor/handle.h"

namespace gradine::optim {
namespace {

using internal::fail;
using internal::moved_beside;

/// Each parameter that has a gradient, once. Where they are data parallel, all ranks then have the same gradients.
std::vector<Tensor> with_gradients(const std::vector<Tensor>& parameters) {
  internal::average_gradients(parameters);
  std::vector<Tensor> found;
  std::unordered_set<const void*> seen;
  for (const Tensor& parameter : parameters) {
    if (parameter.grad() && seen.insert(internal::cell_of(parameter).get()).second) found.push_back(parameter);
  }
  return found;
}

Tensor wide_gradient(const Tensor& parameter) {
  return parameter.grad()->detach().cast(promote(parameter.dtype(), DType::kFloat32));
}

void scale_gradients(const std::vector<Tensor>& parameters, const Tensor& factor) {
  for (const Tensor& parameter : parameters)
    internal::set_derived_gradient(
        parameter, (wide_gradient(parameter) * moved_beside(parameter, factor)).cast(parameter.dtype()));
}

}  // namespace

Tensor clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm, double p) {
  if (!(max_norm >= 0)) fail<ValueError>("clip_grad_norm: max_norm must not be negative, but is {}", max_norm);
  const std::vector<Tensor> clipped = with_gradients(parameters);
  if (clipped.empty()) return Tensor::zeros({});
  std::vector<Tensor> norms;
  for (const Tensor& parameter : clipped) norms.push_back(wide_gradient(parameter).norm(p));
  const Tensor total = Tensor::stack(norms).norm(p);
  scale_gradients(clipped, (max_norm / (total + 1e-6)).minimum(1));
  return total;
}

void clip_grad_value(const std::vector<Tensor>& parameters, double limit) {
  if (!(limit >= 0)) fail<ValueError>("clip_grad_value: the limit must not be negative, but is {}", limit);
  for (const Tensor& parameter : with_gradients(parameters))
    internal::set_derived_gradient(parameter, parameter.grad()->clamp(-limit, limit));
}

LossScaler::LossScaler(const LossScalerOptions& options)
    : factor(Tensor::full({}, options.init_scale, DType::kFloat32).is_param_(false)),
      options_(options),
      good_steps_(Tensor::zeros({}, DType::kInt64).is_param_(false)) {
  if (!(options.init_scale > 0 && options.growth_factor >= 1 && options.backoff_factor > 0 &&
        options.backoff_factor <= 1 && options.growth_interval > 0)) {
    fail<ValueError>(
        "LossScaler: needs init_scale > 0, growth_factor >= 1, backoff_factor in (0, 1] and growth_interval > 0");
  }
}

Tensor LossScaler::scale(const Tensor& loss) {
  if (unscaled_ && std::ranges::any_of(served_, [](const Tensor& parameter) { return parameter.grad().has_value(); }))
    fail("LossScaler: scaled gradients cannot be added to unscaled ones; call step or zero_grad first");
  served_.clear();
  unscaled_ = false;
  return loss * moved_beside(loss, factor.detach());
}

void LossScaler::serve(const Optimizer& optimizer) {
  if (!served_.empty() && !std::ranges::equal(served_, optimizer.params, {}, internal::cell_of, internal::cell_of))
    fail("LossScaler: a scaled loss serves one optimiser; join them in an OptimizerGroup, or give each its own scaler");
  served_ = optimizer.params;
}

void LossScaler::unscale(const Optimizer& optimizer) {
  serve(optimizer);
  if (unscaled_) fail("LossScaler: the gradients of this step are unscaled already");
  scale_gradients(with_gradients(optimizer.params), factor.reciprocal());
  unscaled_ = true;
}

void LossScaler::step(Optimizer& optimizer) {
  unscaled_ ? serve(optimizer) : unscale(optimizer);
  std::vector<Tensor> changed = with_gradients(optimizer.params);
  std::vector<Tensor> checks;
  for (const Tensor& parameter : changed) checks.push_back(parameter.grad()->isfinite().all());
  for (const auto& named : optimizer.state()) changed.push_back(named.second);
  std::vector<Tensor> before;
  for (const Tensor& tensor : changed) before.push_back(tensor.detach().clone());

  // The step is always built and then kept or not, because a jitted function cannot branch on a value.
  unscaled_ = false;
  std::vector<Tensor> pending = optimizer.schedule_step();
  const Tensor all_finite = Tensor::stack(checks).all();
  for (size_t i = 0; i < changed.size(); ++i) changed[i].assign(all_finite.where(changed[i].detach(), before[i]));
  before.clear();

  const Tensor finite = moved_beside(factor, all_finite);
  const Tensor streak = finite.where(good_steps_ + 1, 0);
  const Tensor grows = streak >= options_.growth_interval;
  const Tensor grown = factor * options_.growth_factor;
  pending.push_back(
      factor.assign(finite.where((grows & grown.isfinite()).where(grown, factor), factor * options_.backoff_factor)));
  pending.push_back(good_steps_.assign(grows.where(0, streak)));
  realize(pending);
}

nn::State LossScaler::state() const { return {{"factor", factor}, {"good_steps", good_steps_}}; }

}  // namespace gradine::optim
