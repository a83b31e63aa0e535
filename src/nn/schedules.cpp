// Learning-rate schedules.
#include <numbers>

#include "gradine/optim.h"
#include "support/fail.h"

namespace gradine::optim {
namespace {

void check_steps(std::string_view curve, int64_t steps, int64_t least = 1) {
  if (steps < least) internal::fail<ValueError>("{}: needs {} or more steps, not {}", curve, least, steps);
}

Tensor progress(const Tensor& steps, int64_t total) { return (steps / total).minimum(1); }

}  // namespace

Curve step_decay(int64_t step_size, double gamma) {
  check_steps("step_decay", step_size);
  return [=](const Tensor& steps) { return steps.floor_div(step_size).pow(gamma, true); };
}

Curve exponential_decay(double gamma) {
  return [=](const Tensor& steps) { return steps.pow(gamma, true); };
}

Curve linear_ramp(int64_t total_steps, double start, double end) {
  check_steps("linear_ramp", total_steps);
  return [=](const Tensor& steps) { return progress(steps, total_steps) * (end - start) + start; };
}

Curve cosine_decay(int64_t total_steps, double end) {
  check_steps("cosine_decay", total_steps);
  return [=](const Tensor& steps) {
    return ((progress(steps, total_steps) * std::numbers::pi).cos() + 1) * ((1 - end) / 2) + end;
  };
}

Curve warmup(int64_t warmup_steps, Curve after) {
  check_steps("warmup", warmup_steps, 0);
  return [warmup_steps, after = std::move(after)](const Tensor& steps) {
    return (steps < warmup_steps).where((steps + 1) / warmup_steps, after(steps - warmup_steps));
  };
}

LRSchedule::LRSchedule(const Optimizer& optimizer, Curve curve)
    : curve_(std::move(curve)),
      rates_(optimizer.learning_rates()),
      steps_(Tensor::zeros({}, DType::kInt64, optimizer.lr.device()).is_param_(false)) {
  for (const Tensor& rate : rates_) initial_rates_.push_back(rate.clone().is_param_(false));
  set_rates();
}

void LRSchedule::step() {
  steps_.assign(steps_ + 1);
  set_rates();
}

nn::State LRSchedule::state() const { return nn::collect({{"steps", steps_}, {"initial_rates", initial_rates_}}); }

void LRSchedule::set_rates() {
  const Tensor factor = curve_(steps_.cast(rates_[0].dtype()));
  std::vector<Tensor> pending = nn::parameters(*this);
  for (size_t i = 0; i < rates_.size(); ++i) {
    pending.push_back(rates_[i].assign(initial_rates_[i] * factor.cast(rates_[i].dtype()).to(rates_[i].device())));
  }
  realize(pending);
}

}  // namespace gradine::optim
