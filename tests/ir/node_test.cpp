#include "ir/node.h"

#include <gtest/gtest.h>
#include <pthread.h>

#include <algorithm>
#include <thread>

#include "ir/sampling.h"
#include "ir/walk.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

using enum DType;

Node chain(Node node, int length) {
  for (int i = 0; i < length; ++i) node = elementwise(Op::kSqrt, {node});
  return node;
}

TEST(Interning, EqualNodesAreIdentical) {
  EXPECT_EQ(chain(argument(0, kFloat32), 3), chain(argument(0, kFloat32), 3));
  EXPECT_EQ(constant(NAN, kFloat32), constant(NAN, kFloat32));
  EXPECT_NE(constant(0.0, kFloat32), constant(-0.0, kFloat32));
  EXPECT_NE(constant(1, kInt32), constant(1, kUInt32));
  EXPECT_NE(range(0, 4), range(0, 5));
  EXPECT_NE(buffer({}, kInt8, {2, 3}), buffer({}, kInt8, {3, 2}));
}

TEST(Interning, KeepsNothingAliveAndHashesDoNotDependOnAddresses) {
  const Node leaf = argument(1234, kFloat32);
  const uint64_t hash = chain(leaf, 10).hash();
  EXPECT_EQ(leaf.references(), 1);
  const Node in_its_place = chain(argument(1235, kFloat32), 10);
  EXPECT_EQ(chain(leaf, 10).hash(), hash);
  EXPECT_NE(in_its_place.hash(), hash);
}

TEST(Interning, SkipsLazyNodesAndWhatIsBuiltOnThem) {
  const Node lazy = Node::make_lazy(Op::kBuffer, kFloat32, {}, {}, Storage{});
  EXPECT_TRUE(chain(lazy, 1).is_lazy());
  EXPECT_FALSE(chain(lazy, 1) == chain(lazy, 1));
}

TEST(Interning, HoldsWhileConcurrentThreadsBuildAndFreeTheSameNodes) {
  const Node leaf = argument(1236, kFloat32);
  Nodes results(4);
  std::vector<std::thread> threads;
  for (Node& result : results) {
    threads.emplace_back([&] {
      for (int i = 0; i < 2000; ++i) {
        const Node held = chain(leaf, 1 + i % 5);
        ASSERT_EQ(chain(leaf, 1 + i % 5), held);
      }
      result = chain(leaf, 10000);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(std::ranges::count(results, results[0]), 4);
  results.clear();
  EXPECT_EQ(leaf.references(), 1);
}

void run_on_small_stack(void (*body)()) {
  pthread_attr_t attributes;
  ASSERT_EQ(pthread_attr_init(&attributes), 0);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 256 << 10), 0);
  const auto start = [](void* function) -> void* {
    (*static_cast<void (**)()>(function))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, static_cast<void*>(&body)), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

constexpr int kMillion = 1'000'000;

TEST(LongChain, IsBuiltWalkedTransformedAndFreedOnASmallStack) {
  run_on_small_stack([] {
    const Node counter = range(0, 1237);
    {
      const Node root = chain(cast(counter, kFloat32), kMillion);
      EXPECT_EQ(topological_order(root).size(), kMillion + 2);
      EXPECT_TRUE(depends_on(root, counter));
      EXPECT_TRUE(substitute(root, {{counter, integer(9)}}) == constant(1, kFloat32));
    }
    EXPECT_EQ(counter.references(), 1);
  });
}

TEST(LongChain, OfLazyNodesIsFreedOnASmallStack) {
  run_on_small_stack([] {
    const Node leaf = Node::make_lazy(Op::kBuffer, kFloat32, {}, {}, Storage{});
    const Node root = chain(leaf, kMillion);
    root.drop_history();
    EXPECT_EQ(leaf.references(), 1);
  });
}

TEST(Walk, VisitsASharedNodeOnceAndOperandsFirst) {
  const Node x = argument(0, kFloat32);
  const Node root = chain(x, 1);
  const Node sum = elementwise(Op::kAdd, {root, x});
  EXPECT_EQ(topological_order(sum), (Nodes{x, root, sum}));
}

TEST(Walk, TellsApartCountersThatShareABit) {
  const Node sum = elementwise(Op::kAdd, {range(1, 4), range(33, 4)});
  EXPECT_TRUE(depends_on(sum, range(33, 4)));
  EXPECT_FALSE(depends_on(sum, range(65, 4)));
  EXPECT_FALSE(depends_on(sum, lane(1, 4)));
}

}  // namespace
}  // namespace gradine::internal
