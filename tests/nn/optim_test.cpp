#include "tensor/ops_checks.h"

namespace gradine::checks {
namespace {

class Optimizers : public testing::Test {
 protected:
  /// Step k has the same gradient, plus k.
  Tensor after_steps(optim::Optimizer&& optimizer, int first = 0, int last = 2) {
    for (int step = first; step < last; ++step) {
      optimizer.zero_grad();
      (optimizer.params[0] * (floats({0.5, -1, 2, 1, 0.3, -0.2}).reshape({2, 3}) + step)).sum().backward();
      optimizer.step();
    }
    return optimizer.params[0];
  }

  static Tensor start() { return Tensor::from<float>({1, 2, 3, -1, 0, 2}, {2, 3}); }

  Context training_{"TRAINING", 1};
};

TEST_F(Optimizers, LeaveAWeightThatRequiresNoGradientAlone) {
  const Tensor frozen = start().requires_grad_(false);
  optim::SGD sgd({start(), frozen}, {.lr = 1});
  (sgd.params[0] * frozen).sum().backward();
  sgd.step();
  EXPECT_HOLDS(frozen, 1, 2, 3, -1, 0, 2);
  EXPECT_HOLDS(sgd.params[0], 0, 0, 0, 0, 0, 0);
}

TEST_F(Optimizers, FollowTheirFormulas) {
  EXPECT_HOLDS(after_steps(optim::SGD({start()}, {.lr = 0.1, .momentum = 0.5})), 0.775, 2.15, 2.4, -1.35, -0.175, 1.95);
  EXPECT_HOLDS(after_steps(optim::AdamW({start()}, {.lr = 0.1, .weight_decay = 0.5}), 0, 1), 0.85, 2, 2.75, -1.05, -0.1,
               2);
  EXPECT_TRUE(holds(after_steps(optim::LAMB({start()}, {.lr = 0.1, .weight_decay = 0.1})),
                    {0.6075414, 2.2322304, 2.5188615, -1.3274920, -0.3470214, 1.9901232}, 1e-5));
  EXPECT_HOLDS(after_steps(optim::LARS({start()}, {.lr = 0.1, .weight_decay = 0.1, .tcoef = 0.5})), 0.8422451,
               2.1023200, 2.5264401, -1.2134852, -0.1020245, 1.9537058);
  EXPECT_HOLDS(
      after_steps(optim::LARS(
          {start()},
          {.lr = 0.1, .weight_decay = 0.1, .nesterov = true, .classic = false, .pre_wd = false, .tcoef = 0.5})),
      0.7617636, 2.1357262, 2.3281009, -1.3297240, -0.1658214, 1.9256663);
  EXPECT_TRUE(holds(after_steps(optim::Muon({start()}, {.lr = 0.1})),
                    {0.9562433, 2.0168490, 2.8077753, -1.1655505, -0.0923959, 1.9946191}, 1e-5));
}

TEST_F(Optimizers, AResumedRunEqualsAnUnbrokenOne) {
  optim::Adam first({start()});
  const nn::State saved = first.state();
  optim::Adam second({after_steps(std::move(first), 0, 2).detach().clone()});
  nn::load_state(second.state(), saved);
  EXPECT_TRUE(same(after_steps(std::move(second), 2, 4), after_steps(optim::Adam({start()}), 0, 4), 0));
}

TEST_F(Optimizers, AGroupStepsEveryMemberAndLeavesBuffersAlone) {
  const Tensor a = floats({1});
  const Tensor b = floats({1});
  const Tensor fixed = floats({2}).is_param_(false);
  optim::OptimizerGroup group({std::make_shared<optim::SGD>(std::vector{a, a, fixed}, optim::SGDOptions{.lr = 0.1}),
                               std::make_shared<optim::SGD>(std::vector{b}, optim::SGDOptions{.lr = 0.2})});
  ((a + b) * fixed).sum().backward();
  group.step();
  EXPECT_HOLDS(Tensor::cat({a, b, fixed}), 0.8, 0.6, 2);
}

TEST_F(Optimizers, RefuseWhatCannotWork) {
  EXPECT_REFUSED(ValueError, "no parameters", optim::SGD({}, {}));
  EXPECT_REFUSED(ValueError, "b2 must lie in [0, 1)", optim::Adam({start()}, {.b2 = 1}));
  optim::SGD sgd({start()});
  EXPECT_REFUSED(Error, "call backward", sgd.step());
  const Context evaluating("TRAINING", 0);
  EXPECT_REFUSED(Error, "training mode", sgd.step());
}

TEST_F(Optimizers, SchedulesSetTheRate) {
  optim::SGD sgd({start()}, {.lr = 2});
  optim::LRSchedule schedule(sgd, optim::warmup(2, optim::cosine_decay(2)));
  for (const double rate : {1, 2, 2, 1, 0, 0}) {
    EXPECT_HOLDS(sgd.lr, rate);
    schedule.step();
  }
  EXPECT_HOLDS(optim::step_decay(2, 0.5)(counting({5})), 1, 1, 0.5, 0.5, 0.25);
}

TEST_F(Optimizers, ClippingBoundsTheJointNorm) {
  const std::vector<Tensor> parameters{floats({0}), floats({0})};
  parameters[0].set_grad(floats({3}));
  parameters[1].set_grad(floats({-4}));
  EXPECT_HOLDS(optim::clip_grad_norm(parameters, 1), 5);
  optim::clip_grad_value(parameters, 0.7);
  EXPECT_HOLDS(Tensor::cat({*parameters[0].grad(), *parameters[1].grad()}), 0.6, -0.7);
}

TEST_F(Optimizers, LossScalingSkipsAStepThatOverflowed) {
  const Tensor x = floats({1});
  optim::SGD sgd({x}, {.lr = 0.1, .momentum = 0.9});
  optim::LossScaler scaler({.init_scale = 8, .growth_interval = 1});
  const auto step = [&](double gradient) {
    sgd.zero_grad();
    scaler.scale((x * gradient).sum()).backward();
    scaler.step(sgd);
    return Tensor::cat({x, sgd.b[0], scaler.factor.flatten()});
  };
  EXPECT_HOLDS(step(kInf), 1, 0, 4);
  EXPECT_HOLDS(step(2), 0.8, 2, 8);
}

}  // namespace
}  // namespace gradine::checks
