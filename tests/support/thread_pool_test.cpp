#include "support/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "gradine/context.h"
#include "support/scoped.h"

namespace gradine::internal {
namespace {

template <class Body>
void for_ranges(int64_t tasks, int threads, Body body) {
  const auto run = [](void* context, int64_t begin, int64_t end) { (*static_cast<Body*>(context))(begin, end); };
  parallel_for(tasks, threads, run, &body);
}

bool runs_each_task_once(int64_t tasks, int threads) {
  std::vector<int> runs(tasks);
  for_ranges(tasks, threads, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) ++runs.at(task);
  });
  return std::ranges::count(runs, 1) == tasks;
}

/// Hangs unless that many threads take part.
bool all_meet(int threads) {
  std::latch meeting(threads);
  std::atomic<int> met = 0;
  for_ranges(threads, threads, [&](int64_t, int64_t) {
    meeting.arrive_and_wait();
    ++met;
  });
  return met == threads;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {0, 1, 2, 3, 7}) {
    for (const int64_t tasks : {0, 1, 2, 5, 8, 29, 1009}) EXPECT_TRUE(runs_each_task_once(tasks, threads)) << tasks;
  }
  for (int round = 0; round < 20000; ++round) ASSERT_TRUE(runs_each_task_once(round % 23, 2 + round % 3));
}

TEST(ThreadPool, SplitsTheLargestRangeWithoutOverflow) {
  std::atomic<int64_t> total = 0;
  for_ranges(INT64_MAX, 3, [&](int64_t begin, int64_t end) { total += end - begin; });
  EXPECT_EQ(total, INT64_MAX);
}

TEST(ThreadPool, WakesSleepingWorkers) {
  EXPECT_TRUE(all_meet(4));
  usleep(20'000);
  EXPECT_TRUE(all_meet(4));
}

TEST(ThreadPool, WakesACallerThatFellAsleepWaiting) {
  const std::thread::id caller = std::this_thread::get_id();
  for (int round = 0; round < 100; ++round) {
    std::latch meeting(3);
    std::vector<int> done(3);
    for_ranges(3, 3, [&](int64_t task, int64_t) {
      meeting.arrive_and_wait();
      if (std::this_thread::get_id() != caller) usleep(10 * round * task);
      done[task] = 1;
    });
    ASSERT_THAT(done, testing::Each(1));
  }
}

TEST(ThreadPool, UsesNoMoreThreadsThanAsked) {
  ASSERT_TRUE(all_meet(5));
  std::mutex mutex;
  std::set<std::thread::id> seen;
  for_ranges(100, 2, [&](int64_t, int64_t) {
    usleep(1000);
    const std::scoped_lock lock(mutex);
    seen.insert(std::this_thread::get_id());
  });
  EXPECT_LE(seen.size(), 2);
}

TEST(ThreadPool, OthersFinishTheShareOfAStalledThread) {
  for (const int64_t stalled : {0, 50}) {
    std::atomic<int64_t> done = 0;
    for_ranges(100, 2, [&](int64_t begin, int64_t end) {
      EXPECT_LT(end - begin, 50);
      while (begin == stalled && done < 100 - (end - begin)) std::this_thread::yield();
      done += end - begin;
    });
    EXPECT_EQ(done, 100);
  }
}

TEST(ThreadPool, ConcurrentAndNestedCallsAllFinish) {
  for_ranges(8, 2, [](int64_t, int64_t) { EXPECT_TRUE(runs_each_task_once(10, 2)); });
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 2000; ++round) ASSERT_TRUE(runs_each_task_once(17, 3));
    });
  }
}

TEST(ThreadPool, AChildForkedWhileThePoolIsBusyGetsItsOwnWorkers) {
  std::latch running(1);
  std::latch forked(1);
  const std::jthread caller([&] {
    for_ranges(2, 2, [&](int64_t begin, int64_t) {
      if (begin == 0) running.count_down();
      forked.wait();
    });
  });
  running.wait();
  EXPECT_TRUE(holds_in_child([] { return all_meet(3) && runs_each_task_once(100, 3); }));
  forked.count_down();
}

TEST(ThreadPool, AForkedChildFollowsItsOwnAffinity) {
  const Context automatic("THREADS", 0);
  ASSERT_GE(thread_count(), 1);
  EXPECT_TRUE(holds_in_child([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof(one), &one) == 0 && thread_count() == 1;
  }));
}

TEST(ThreadPool, TheSettingOverridesTheCpuCount) {
  const Context automatic("THREADS", 0);
  EXPECT_GE(thread_count(), 1);
  EXPECT_LE(thread_count(), std::thread::hardware_concurrency());
  const Context chosen("THREADS", 37);
  EXPECT_EQ(thread_count(), 37);
}

}  // namespace
}  // namespace gradine::internal
