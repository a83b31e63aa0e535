// The optimisers.
#include "gradine/optim.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "distributed/hooks.h"
#include "gradine/context.h"
#include "nn/beside.h"
#include "support/fail.h"
#include "tensor/handle.h"

namespace gradine::optim {
namespace {

using internal::fail;

DType state_dtype(const Tensor& parameter) { return promote(parameter.dtype(), DType::kFloat32); }

void check_not_negative(std::string_view what, double value) {
  if (!(value >= 0)) fail<ValueError>("optimizer: {} must not be negative, but is {}", what, value);
}

void check_decay(std::string_view what, double value) {
  if (!(value >= 0 && value < 1)) fail<ValueError>("optimizer: {} must lie in [0, 1), but is {}", what, value);
}

Tensor initial_rate(const std::vector<Tensor>& tensors, double lr) {
  check_not_negative("the learning rate", lr);
  if (tensors.empty()) fail<ValueError>("optimizer: got no parameters");
  DType dtype = DType::kFloat32;
  for (const Tensor& tensor : tensors) dtype = promote(dtype, tensor.dtype());
  return Tensor::full({1}, lr, dtype, tensors[0].device()).is_param_(false);
}

std::vector<Tensor> zeros_for(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> zeros;
  for (const Tensor& parameter : parameters)
    zeros.push_back(parameter.zeros_like(state_dtype(parameter)).is_param_(false));
  return zeros;
}

/// A factor that the parameters share, as a scalar that can meet `x`.
Tensor beside(const Tensor& x, const Tensor& factor) {
  return internal::moved_beside(x, factor.reshape({}).cast(x.dtype()));
}

/// `ratio`, or 1 where either norm is zero.
Tensor trust(const Tensor& weight_norm, const Tensor& step_norm, const Tensor& ratio) {
  return ((weight_norm > 0) & (step_norm > 0)).where(ratio, 1);
}

Tensor orthogonalized(const Tensor& step, const LARSOptions& options) {
  if (step.ndim() == 0 || step.numel() == 0) return step;
  const Tensor matrix = step.reshape({step.size(0), -1});
  // A tall orthogonal matrix has smaller elements than a square one as wide.
  const double aspect = static_cast<double>(matrix.size(0).value()) / static_cast<double>(matrix.size(1).value());
  return matrix.newton_schulz(options.ns_steps, options.ns_coefficients).reshape(step.shape()) *
         std::sqrt(std::max(aspect, 1.0));
}

std::vector<Tensor> tensors_of(const std::vector<std::shared_ptr<Optimizer>>& optimizers) {
  std::vector<Tensor> tensors;
  for (const auto& optimizer : optimizers) {
    if (!optimizer) fail<ValueError>("OptimizerGroup: one of the optimizers is null");
    tensors.insert(tensors.end(), optimizer->params.begin(), optimizer->params.end());
    tensors.insert(tensors.end(), optimizer->buffers.begin(), optimizer->buffers.end());
  }
  return tensors;
}

}  // namespace

Optimizer::Optimizer(const std::vector<Tensor>& tensors, double lr) : lr(initial_rate(tensors, lr)) {
  std::unordered_set<const void*> seen;  // tied weights are listed more than once
  for (const Tensor& tensor : tensors) {
    if (seen.insert(internal::cell_of(tensor).get()).second)
      (tensor.is_param() && tensor.is_floating_point() ? params : buffers).push_back(tensor);
  }
  if (params.empty()) fail<ValueError>("optimizer: none of the {} tensors is a float parameter", tensors.size());
  for (const Tensor& parameter : params) internal::mark_optimized(parameter);
}

void Optimizer::zero_grad() const {
  for (const Tensor& parameter : params) parameter.set_grad(std::nullopt);
}

void Optimizer::step() {
  internal::average_gradients(params);
  // A bad batch, or one that does not fit in memory, must fail before any weight depends on it.
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : params) {
    if (const std::optional<Tensor> gradient = parameter.grad()) gradients.push_back(*gradient);
  }
  realize(gradients);
  realize(schedule_step());
}

std::vector<Tensor> Optimizer::schedule_step() {
  if (!settings().training) fail("optimizer: a step needs training mode; set TRAINING to 1 in a Context");
  if (std::none_of(params.begin(), params.end(),
                   [](const Tensor& parameter) { return parameter.grad().has_value(); })) {
    fail("optimizer: no parameter has a gradient; call backward before step");
  }
  for (const Tensor& parameter : params) {
    if (parameter.grad() && parameter.grad()->shape() != parameter.shape()) {
      fail<ValueError>("optimizer: a parameter of shape {} has a gradient of shape {}", to_string(parameter.shape()),
                       to_string(parameter.grad()->shape()));
    }
  }
  internal::average_gradients(params);
  begin_step();
  std::vector<Tensor> pending = buffers;
  for (size_t index = 0; index < params.size(); ++index) {
    const Tensor& parameter = params[index];
    const std::optional<Tensor> gradient = parameter.grad();
    if (!gradient) continue;
    const Tensor value = parameter.detach().cast(state_dtype(parameter));
    parameter.assign(
        updated(index, value, gradient->detach().cast(value.dtype()), beside(value, lr)).cast(parameter.dtype()));
    pending.insert(pending.end(), {parameter, *gradient});
  }
  for (const auto& named : state()) pending.push_back(named.second);
  return pending;
}

nn::State Optimizer::state() const { return {{"lr", lr}}; }

OptimizerGroup::OptimizerGroup(std::vector<std::shared_ptr<Optimizer>> optimizers)
    : Optimizer(tensors_of(optimizers), 0), optimizers(std::move(optimizers)) {
  lr = this->optimizers[0]->lr;
}

std::vector<Tensor> OptimizerGroup::schedule_step() {
  internal::average_gradients(params);  // in buckets that its members share
  std::vector<Tensor> pending;
  for (const auto& optimizer : optimizers) {
    for (Tensor& tensor : optimizer->schedule_step()) pending.push_back(std::move(tensor));
  }
  return pending;
}

nn::State OptimizerGroup::state() const {
  nn::State all;
  for (size_t i = 0; i < optimizers.size(); ++i) {
    for (auto& named : nn::collect({{"optimizers." + std::to_string(i), *optimizers[i]}}))
      all.push_back(std::move(named));
  }
  return all;
}

std::vector<Tensor> OptimizerGroup::learning_rates() const {
  std::vector<Tensor> rates;
  for (const auto& optimizer : optimizers) {
    for (Tensor& rate : optimizer->learning_rates()) rates.push_back(std::move(rate));
  }
  return rates;
}

Tensor OptimizerGroup::updated(size_t, const Tensor& value, const Tensor&, const Tensor&) {
  return value;  // its members do the updating
}

LARS::LARS(const std::vector<Tensor>& tensors, LARSOptions given)
    : Optimizer(tensors, given.lr), options(std::move(given)) {
  check_not_negative("the momentum", options.momentum);
  check_not_negative("the weight decay", options.weight_decay);
  if (options.momentum != 0) b = zeros_for(params);
}

nn::State LARS::state() const { return nn::collect({{"lr", lr}, {"b", b}}); }

Tensor LARS::updated(size_t index, const Tensor& value, const Tensor& gradient, const Tensor& rate) {
  const double decay = options.weight_decay;
  Tensor local_rate = rate;
  if (options.tcoef != 0) {
    const Tensor weight_norm = value.norm();
    const Tensor gradient_norm = gradient.norm();
    local_rate =
        rate * trust(weight_norm, gradient_norm, weight_norm * options.tcoef / (gradient_norm + weight_norm * decay));
  }
  Tensor direction = options.pre_wd && decay != 0 ? gradient + value * decay : gradient;
  if (options.classic) direction = direction * local_rate;
  if (!b.empty()) {
    const Tensor velocity = b[index].assign(b[index] * options.momentum + direction);
    direction = options.nesterov ? direction + velocity * options.momentum : velocity;
  }
  if (!options.ns_coefficients.empty()) direction = orthogonalized(direction, options);
  const Tensor start = !options.pre_wd && decay != 0 ? value * (1 - rate * decay) : value;
  return start - (options.classic ? direction : direction * local_rate);
}

SGD::SGD(const std::vector<Tensor>& tensors, const SGDOptions& options)
    : LARS(tensors, {.lr = options.lr,
                     .momentum = options.momentum,
                     .weight_decay = options.weight_decay,
                     .nesterov = options.nesterov,
                     .classic = options.classic,
                     .tcoef = 0}) {}

Muon::Muon(const std::vector<Tensor>& tensors, const MuonOptions& options)
    : LARS(tensors, {.lr = options.lr,
                     .momentum = options.momentum,
                     .weight_decay = options.weight_decay,
                     .ns_steps = options.ns_steps,
                     .ns_coefficients = options.ns_coefficients,
                     .nesterov = options.nesterov,
                     .classic = false,
                     .pre_wd = false,
                     .tcoef = 0}) {}

LAMB::LAMB(const std::vector<Tensor>& tensors, const LAMBOptions& options)
    : Optimizer(tensors, options.lr),
      options(options),
      b1_t(lr.ones_like().is_param_(false)),
      b2_t(lr.ones_like().is_param_(false)),
      m(zeros_for(params)),
      v(zeros_for(params)) {
  check_decay("b1", options.b1);
  check_decay("b2", options.b2);
  check_not_negative("eps", options.eps);
  check_not_negative("the weight decay", options.weight_decay);
}

nn::State LAMB::state() const { return nn::collect({{"lr", lr}, {"b1_t", b1_t}, {"b2_t", b2_t}, {"m", m}, {"v", v}}); }

void LAMB::begin_step() {
  b1_t.assign(b1_t * options.b1);
  b2_t.assign(b2_t * options.b2);
}

Tensor LAMB::updated(size_t index, const Tensor& value, const Tensor& gradient, const Tensor& rate) {
  const double decay = options.weight_decay;
  const Tensor first = m[index].assign(m[index] * options.b1 + gradient * (1 - options.b1));
  const Tensor second = v[index].assign(v[index] * options.b2 + gradient.square() * (1 - options.b2));
  const Tensor first_bias = 1 - beside(value, b1_t);
  const Tensor ratio = first / (second.sqrt() * (1 - beside(value, b2_t)).rsqrt() + options.eps);
  if (options.adam) return (decay == 0 ? value : value * (1 - rate * decay)) - ratio * (rate / first_bias);

  const Tensor direction = ratio * first_bias.reciprocal() + value * decay;
  const Tensor weight_norm = value.norm();
  const Tensor direction_norm = direction.norm();
  return value - direction * (rate * trust(weight_norm, direction_norm, weight_norm / direction_norm));
}

Adam::Adam(const std::vector<Tensor>& tensors, const AdamOptions& options)
    : LAMB(tensors, {.lr = options.lr, .b1 = options.b1, .b2 = options.b2, .eps = options.eps, .adam = true}) {}

AdamW::AdamW(const std::vector<Tensor>& tensors, const AdamWOptions& options)
    : LAMB(tensors, {.lr = options.lr,
                     .b1 = options.b1,
                     .b2 = options.b2,
                     .eps = options.eps,
                     .weight_decay = options.weight_decay,
                     .adam = true}) {}

}  // namespace gradine::optim
