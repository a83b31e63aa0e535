#include "gradine/jit.h"

#include <gtest/gtest.h>

#include <map>

#include "tensor/ops_checks.h"

namespace gradine {
namespace {

using namespace checks;

TEST(Jit, RunsTheFunctionTwiceAndThenReplays) {
  int runs = 0;
  const auto twice = jit([&](const Tensor& x) {
    ++runs;
    return x * 2;
  });
  std::vector<Tensor> results;
  results.reserve(5);
  for (int call = 0; call < 5; ++call) results.push_back(twice(floats({1.0 * call})));
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(holds(results[call], {2.0 * call}));
  EXPECT_EQ(runs, 2);
}

TEST(Jit, TakesAndGivesContainersAndNumbers) {
  const auto combine = jit([](const std::map<std::string, Tensor>& named, const std::vector<Tensor>& rest, int scale) {
    return std::tuple(named.at("a") * scale + rest[1], std::vector{rest[0]}, scale + 1);
  });
  for (int call = 0; call < 8; ++call) {
    const std::map<std::string, Tensor> named{{"a", floats({1.0 * call})}};
    const auto [sum, passed, next] = combine(named, std::vector{floats({-1.0 * call}), floats({10})}, call % 2);
    EXPECT_TRUE(holds(sum, {10.0 + call * (call % 2)}));
    EXPECT_TRUE(holds(passed[0], {-1.0 * call}));
    EXPECT_EQ(next, call % 2 + 1);
  }
}

TEST(Jit, WritesACacheInPlaceAtASymbolicPosition) {
  const Variable position("position", 0, 9);
  const Tensor cache = Tensor::zeros({10, 32}).realize();
  const auto append = jit([&](const Tensor& row, const Dim& at) {
    cache[at].assign(row);
    return cache[Slice{0, at + 1}].sum();
  });
  reset_counters();
  for (int step = 0; step < 10; ++step) {
    EXPECT_TRUE(
        holds(append(Tensor::full({32}, step + 1.0).realize(), position.bind(step)), {16.0 * (step + 1) * (step + 2)}));
  }
  EXPECT_EQ(counters().copies, 0);
}

TEST(Jit, AViewThatItReturnsIsStillAView) {
  const Variable position("position", 0, 3);
  const Tensor table = Tensor::zeros({4, 2}).realize();
  const auto views = jit([&](const Tensor& x, const Dim& at) {
    const Tensor doubled = x * 2;
    return std::tuple(table[at], doubled[1], doubled);
  });
  for (int call = 0; call < 4; ++call) {
    const auto [row, part, whole] = views(floats({1, 2}), position.bind(call));
    row.assign(floats({call + 1.0}));
    part.assign(floats({-1}));
    EXPECT_TRUE(holds(whole, {2, -1}));
  }
  EXPECT_TRUE(holds(table, {1, 1, 2, 2, 3, 3, 4, 4}));
}

TEST(Jit, AVariableThatItHoldsIsNotTakenForAnEqualArgument) {
  const Variable position("position", 0, 4);
  const Dim held = position.bind(1);
  const Tensor table = counting({5}).realize();
  const auto lookup = jit([&](const Dim& at) { return table[at] * 10 + table[held]; });
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(holds(lookup(position.bind(call)), {call * 10.0 + 1}));
}

TEST(Jit, GradientsFlowBackThroughItWhereHistoryIsKept) {
  const Tensor weight = floats({3}).requires_grad_();
  const auto scaled = jit([&](const Tensor& x) { return x * weight; });
  for (int call = 0; call < 4; ++call) {
    const Tensor x = floats({1.0 * call}).requires_grad_();
    EXPECT_TRUE(holds(scaled(x * 2).sum().gradient({x})[0], {6}));
    const Context training("TRAINING", 1);
    EXPECT_TRUE(holds(scaled(x.detach()).sum().gradient({weight})[0], {1.0 * call}));
  }
}

TEST(Jit, AFirstCallThatIsCapturedIsTheOnlyOneToRunTheFunction) {
  int runs = 0;
  const Tensor total = Tensor::zeros({});
  const auto add = jit(
      [&](const Tensor& x) {
        ++runs;
        total.assign(total + x);
      },
      FirstCall::kCaptured);
  for (const float step : {1.0F, 2.0F, 4.0F}) add(Tensor::full({}, step));
  EXPECT_EQ(runs, 1);
  EXPECT_EQ(total.item<float>(), 7);
}

}  // namespace
}  // namespace gradine
