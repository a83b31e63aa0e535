// Optimisers, learning-rate schedules, gradient clipping and loss scaling.
//
// Whatever changes from step to step is a tensor, so all of this works inside a jitted function, and restoring
// `state()` with nn::load_state resumes a run exactly.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "gradine/state.h"
#include "gradine/tensor.h"

namespace gradine::optim {

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  void zero_grad() const;
  /// Updates each parameter that has a gradient. It needs training mode.
  void step();
  /// The same, but computes nothing: returns the tensors for the caller to realise.
  virtual std::vector<Tensor> schedule_step();
  /// The optimiser's own tensors, without the parameters.
  virtual nn::State state() const;
  /// `lr`, or in a group each member's.
  virtual std::vector<Tensor> learning_rates() const { return {lr}; }

  std::vector<Tensor> params;
  /// The tensors given that are not parameters, such as running statistics. Each step realises them.
  std::vector<Tensor> buffers;
  /// Of shape (1,). Assign to it to change the rate.
  Tensor lr;

 protected:
  Optimizer(const std::vector<Tensor>& tensors, double lr);
  /// Advances the state that the parameters share, before they are updated.
  virtual void begin_step() {}
  /// The new value of `params[index]`. The tensors are detached and at least float32; `rate` has shape ().
  virtual Tensor updated(size_t index, const Tensor& value, const Tensor& gradient, const Tensor& rate) = 0;
};

/// Steps several optimisers as one. Its `lr` is the first one's.
class OptimizerGroup : public Optimizer {
 public:
  explicit OptimizerGroup(std::vector<std::shared_ptr<Optimizer>> optimizers);
  std::vector<Tensor> schedule_step() override;
  nn::State state() const override;
  std::vector<Tensor> learning_rates() const override;

  std::vector<std::shared_ptr<Optimizer>> optimizers;

 private:
  Tensor updated(size_t index, const Tensor& value, const Tensor& gradient, const Tensor& rate) override;
};

struct LARSOptions {
  double lr = 0.001;
  double momentum = 0.9;
  double weight_decay = 1e-4;
  int ns_steps = 0;  ///< Newton-Schulz steps that orthogonalise the update
  std::vector<double> ns_coefficients;
  bool nesterov = false;
  bool classic = true;   ///< whether the rate scales the gradient before it enters the momentum
  bool pre_wd = true;    ///< whether weight decay joins the gradient, instead of shrinking the parameter
  double tcoef = 0.001;  ///< the trust coefficient; 0 turns the layer-wise rate off
};

/// Gradient descent with momentum and a rate for each layer. SGD and Muon are special cases.
class LARS : public Optimizer {
 public:
  explicit LARS(const std::vector<Tensor>& tensors, LARSOptions options = {});
  nn::State state() const override;

  LARSOptions options;
  /// The momentum of each parameter, if there is any.
  std::vector<Tensor> b;

 private:
  Tensor updated(size_t index, const Tensor& value, const Tensor& gradient, const Tensor& rate) override;
};

struct SGDOptions {
  double lr = 0.001;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool classic = false;
};

class SGD : public LARS {
 public:
  explicit SGD(const std::vector<Tensor>& tensors, const SGDOptions& options = {});
};

struct MuonOptions {
  double lr = 0.001;
  double momentum = 0.95;
  double weight_decay = 0.1;
  int ns_steps = 5;
  std::vector<double> ns_coefficients = {3.4445, -4.775, 2.0315};
  bool nesterov = true;
};

class Muon : public LARS {
 public:
  explicit Muon(const std::vector<Tensor>& tensors, const MuonOptions& options = {});
};

struct LAMBOptions {
  double lr = 0.001;
  double b1 = 0.9;
  double b2 = 0.999;
  double eps = 1e-6;
  double weight_decay = 0;
  bool adam = false;  ///< turns the layer-wise rate off
};

/// AdamW with a rate for each layer. Adam and AdamW are special cases.
class LAMB : public Optimizer {
 public:
  explicit LAMB(const std::vector<Tensor>& tensors, const LAMBOptions& options = {});
  nn::State state() const override;

  LAMBOptions options;
  /// b1 and b2 to the power of the number of steps taken.
  Tensor b1_t;
  Tensor b2_t;
  /// The first and second moments of each parameter's gradient.
  std::vector<Tensor> m;
  std::vector<Tensor> v;

 private:
  void begin_step() override;
  Tensor updated(size_t index, const Tensor& value, const Tensor& gradient, const Tensor& rate) override;
};

struct AdamOptions {
  double lr = 0.001;
  double b1 = 0.9;
  double b2 = 0.999;
  double eps = 1e-8;
};

class Adam : public LAMB {
 public:
  explicit Adam(const std::vector<Tensor>& tensors, const AdamOptions& options = {});
};

struct AdamWOptions {
  double lr = 0.001;
  double b1 = 0.9;
  double b2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;
};

class AdamW : public LAMB {
 public:
  explicit AdamW(const std::vector<Tensor>& tensors, const AdamWOptions& options = {});
};

/// Maps the number of steps taken, as a float tensor, to a factor on the initial learning rate.
using Curve = std::function<Tensor(const Tensor& steps)>;

/// Multiplies by `gamma` after every `step_size` steps.
Curve step_decay(int64_t step_size, double gamma = 0.1);
Curve exponential_decay(double gamma);
/// Goes from `start` to `end` over `total_steps`, and stays there.
Curve linear_ramp(int64_t total_steps, double start = 1, double end = 0);
/// Half a cosine from 1 down to `end` over `total_steps`, and stays there.
Curve cosine_decay(int64_t total_steps, double end = 0);
/// Rises linearly to 1 over `warmup_steps`, and then starts `after`.
Curve warmup(int64_t warmup_steps, Curve after);

/// Sets an optimiser's learning rate, now and after each `step`: `LRSchedule schedule(adam, cosine_decay(1000))`.
class LRSchedule {
 public:
  LRSchedule(const Optimizer& optimizer, Curve curve);
  void step();
  nn::State state() const;

 private:
  void set_rates();

  Curve curve_;
  std::vector<Tensor> rates_;
  std::vector<Tensor> initial_rates_;
  Tensor steps_;
};

/// Scales the gradients down so that their joint p-norm is at most `max_norm`. Returns the norm that they had.
Tensor clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm, double p = 2);
/// Clamps each element of the gradients to [-limit, limit].
void clip_grad_value(const std::vector<Tensor>& parameters, double limit);

struct LossScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;
};

/// Keeps small half-precision gradients from vanishing: `scaler.scale(loss).backward(); scaler.step(optimizer);`.
/// The scale changes with each step, so a scaled loss serves one optimiser. An OptimizerGroup makes one of several.
class LossScaler {
 public:
  explicit LossScaler(const LossScalerOptions& options = {});
  Tensor scale(const Tensor& loss);
  /// Divides the gradients by the scale, for clipping them before `step`.
  void unscale(const Optimizer& optimizer);
  /// Steps on the unscaled gradients. If one is not finite, the step changes nothing and the scale shrinks.
  void step(Optimizer& optimizer);
  nn::State state() const;

  Tensor factor;

 private:
  void serve(const Optimizer& optimizer);

  LossScalerOptions options_;
  Tensor good_steps_;
  std::vector<Tensor> served_;  // the parameters that were unscaled or stepped since the last `scale`
  bool unscaled_ = false;
};

}  // namespace gradine::optim
