#include <gtest/gtest.h>

#include <functional>
#include <set>
#include <thread>
#include <vector>

#include "gradine/gradine.h"

namespace gradine {
namespace {

constexpr int kThreads = 4;
constexpr int kTurns = 25;
constexpr int64_t kSize = 256;

void on_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
}

Tensor stored(int value) { return Tensor::from(std::vector<float>(kSize, static_cast<float>(value)), {kSize}); }
double mean_of(const Tensor& x) { return x.mean().to_vector<float>()[0]; }

TEST(Threads, ComputeAndWriteIndependently) {
  on_threads([](int thread) {
    const Tensor x = stored(thread);
    for (int turn = 1; turn <= kTurns; ++turn) EXPECT_EQ(mean_of(x.assign(x + 1)), thread + turn);
  });
}

TEST(Threads, DifferentiateThroughSharedWeights) {
  const Tensor weight = (stored(1) + 2).requires_grad_();
  on_threads([&](int thread) {
    for (int turn = 0; turn < kTurns; ++turn) {
      const Tensor loss = (weight * weight * stored(thread)).sum().realize();
      EXPECT_EQ(mean_of(loss.gradient({weight})[0]), 6 * thread);
    }
  });
}

TEST(Threads, ShareUnrealisedExpressionsWhoseInputsAreWrittenOver) {
  std::vector<Tensor> shared;
  shared.reserve(kTurns);
  for (int turn = 0; turn < kTurns; ++turn) shared.push_back(stored(turn) * 2 + 1);
  on_threads([&](int thread) {
    for (int turn = 0; turn < kTurns; ++turn) {
      if (thread % 2 == 0) shared[turn].realize();
      const Tensor own = stored(thread);
      EXPECT_EQ(mean_of((shared[turn] * own).sum().gradient({own})[0]), 2 * turn + 1);
    }
  });
}

TEST(Threads, ReadWholeValuesOfATensorThatAnotherWrites) {
  const Tensor x = stored(0);
  on_threads([&](int thread) {
    for (int turn = 0; turn < kTurns; ++turn) {
      if (thread == 0) x.assign(x + 1).realize();
      const std::vector<float> values = x.to_vector<float>();
      EXPECT_EQ(values.front(), values.back());
    }
  });
  EXPECT_EQ(mean_of(x), kTurns);
}

TEST(Threads, DrawWhatOneThreadWouldInSomeOrder) {
  const auto draw = [] { return Tensor::rand({4}); };
  const auto jitted = jit(draw);
  Tensor::manual_seed(0);
  std::set<std::vector<float>> expected;
  for (int turn = 0; turn < kThreads * kTurns; ++turn) expected.insert(draw().to_vector<float>());

  Tensor::manual_seed(0);
  std::vector<std::vector<float>> drawn(expected.size());
  on_threads([&](int thread) {
    for (int turn = 0; turn < kTurns; ++turn) {
      drawn[thread * kTurns + turn] = (thread == 0 ? draw() : jitted()).to_vector<float>();
    }
  });
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()), expected);
}

TEST(Threads, ShareAJittedFunctionAndWhatItCaptures) {
  const Tensor weight = stored(1) + 1;
  const auto step = jit([&](const Tensor& state) { return state.assign(state + weight) * 2; });
  on_threads([&](int thread) {
    const Tensor state = stored(thread);
    for (int turn = 1; turn <= kTurns; ++turn) EXPECT_EQ(mean_of(step(state)), 2 * (thread + 2 * turn));
  });
}

}  // namespace
}  // namespace gradine
