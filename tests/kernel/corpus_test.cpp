#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "backends/cpu/cpu_device.h"
#include "gradine/context.h"
#include "gradine/error.h"
#include "kernel/kernel_text.h"
#include "kernel/moves.h"
#include "runtime/compile.h"

namespace gradine::internal {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string corpus_text() {
  std::ostringstream text;
  text << std::ifstream(GRADINE_CORPUS).rdbuf();
  return text.str();
}

/// The kernels take these in turn.
Target target_for(size_t kernel) {
  constexpr std::array kArchitectures{"avx2", "avx512", "neon"};
  HostCpu cpu = cpu_for(kArchitectures[kernel % 3]);
  cpu.l1_bytes = 32 << 10;
  cpu.l2_bytes = 1 << 20;
  return cpu_target(cpu, kernel % 2 == 0 ? 2 : 12);
}

TEST(Corpus, IsWrittenBackAsItWasRead) {
  const std::vector<NamedPipeline> kernels = parse_pipelines(corpus_text());
  ASSERT_GE(kernels.size(), 50);
  std::string text;
  for (const auto& [name, pipeline] : kernels) text += fmt::format("\nkernel {}\n{}", name, to_text(pipeline));
  EXPECT_TRUE(corpus_text().ends_with(text));
}

TEST(Corpus, EveryKernelVerifiesAndLowersAndItsScheduleIsReadBack) {
  const Context verified("VERIFY", 1);
  size_t count = 0;
  for (const auto& [name, original] : parse_pipelines(corpus_text())) {
    SCOPED_TRACE(name);
    const Target target = target_for(count++);
    const Pipeline pipeline = decompose(original, target);
    const Strategy strategy = default_strategy(pipeline, target);
    const LoweredKernel lowered = lower_launches(pipeline, strategy, target);
    EXPECT_FALSE(lowered.nests.at(lowered.kernel.main).body.empty());
    EXPECT_EQ(to_text(parse_strategy(to_text(strategy), pipeline)), to_text(strategy));
  }
}

/// How far a schedule is from a goal, most pressing first: the loops' sizes, their order, their kinds, the stagings.
class Distance {
 public:
  explicit Distance(const Schedule& goal) : goal_(goal), digits_(digits(goal)) {}

  std::array<double, 4> operator()(const Schedule& schedule) const {
    const Digits own = digits(schedule);
    std::array<double, 4> distance{};
    for (size_t axis = 0; axis < own.size(); ++axis) distance[0] += between(own[axis], digits_[axis]);
    if (distance[0] > 0) return distance;

    std::vector<const Loop*> twins(schedule.loops().size());  // in the goal, by position
    for (size_t axis = 0; axis < own.size(); ++axis) {
      for (size_t i = 0; i < own[axis].size(); ++i) twins[own[axis][i] - schedule.loops().data()] = digits_[axis][i];
    }
    for (size_t i = 0; i < twins.size(); ++i) {
      for (size_t j = 0; j < i; ++j) distance[1] += twins[j] > twins[i] ? 1 : 0;
      const Loop& loop = schedule.loops()[i];
      distance[2] += (loop.kind != twins[i]->kind ? 1 : 0) + (loop.padded != twins[i]->padded ? 1 : 0);
    }
    for (const int operand : {0, 1}) {
      const auto ours = staging(schedule, operand);
      const auto theirs = staging(goal_, operand);
      for (size_t field = 0; field < ours.size(); ++field) distance[3] += ours[field] != theirs[field] ? 1 : 0;
    }
    return distance;
  }

 private:
  using Digits = std::vector<std::vector<const Loop*>>;  // by axis, finest first

  static Digits digits(const Schedule& schedule) {
    Digits all;
    for (size_t i = schedule.loops().size(); i-- > 0;) {
      const Loop& loop = schedule.loops()[i];
      all.resize(std::max<size_t>(all.size(), loop.axis + 1));
      all[loop.axis].push_back(&loop);
    }
    return all;
  }

  /// An axis's loops are made from the finest outwards. The coarsest follows from the rest.
  static double between(const std::vector<const Loop*>& own, const std::vector<const Loop*>& goal) {
    constexpr double kMissing = 100;
    constexpr double kAstray = 1e6;
    for (size_t i = 0; i + 1 < goal.size(); ++i) {
      const double later = kMissing * static_cast<double>(goal.size() - i - 2);
      if (own.size() == i + 1) return later + kMissing;
      if ((own[i]->in_tile() || goal[i]->in_tile()) && own[i]->kind != goal[i]->kind) return kAstray;
      if (own[i]->extent == goal[i]->extent) continue;
      return own.size() > i + 2 ? kAstray : later + std::abs(std::log2(own[i]->extent) - std::log2(goal[i]->extent));
    }
    return own.size() == goal.size() ? 0 : kAstray;
  }

  static std::array<int64_t, 3> staging(const Schedule& schedule, int operand) {
    const auto found = std::ranges::find(schedule.stagings(), operand, &Staging::operand);
    if (found == schedule.stagings().end()) return {-2, 0, 0};
    return {found->loop == kAhead ? -1 : static_cast<int64_t>(schedule.position(found->loop)),
            static_cast<int64_t>(found->layout), found->unconverted ? 1 : 0};
  }

  const Schedule& goal_;
  Digits digits_;
};

/// Takes the move that comes nearest, for as long as one comes nearer.
template <class State, class Moves, class Measure>
State descend(State state, const Moves& moves_from, const Measure& measure) {
  for (auto least = measure(state);;) {
    const auto before = least;
    for (State& next : moves_from(state)) {
      const auto distance = measure(next);
      if (distance >= least) continue;
      least = distance;
      state = std::move(next);
    }
    if (least == before) return state;
  }
}

TEST(Corpus, MovesLeadFromPlainLoopsToEveryDefaultSchedule) {
  size_t count = 0;
  for (const NamedPipeline& kernel : parse_pipelines(corpus_text())) {
    SCOPED_TRACE(kernel.name);
    const Target target = target_for(count++);
    const Pipeline pipeline = decompose(kernel.pipeline, target);
    const Strategy goal = default_strategy(pipeline, target);
    const Tiling tiling = descend(
        Tiling{}, [&](const Tiling& from) { return moves(pipeline, from, target); },
        [&](const Tiling& at) {
          return std::pair(at.interleaved != goal.tiling.interleaved,
                           std::abs(std::log2(at.rows) - std::log2(goal.tiling.rows)));
        });
    ASSERT_EQ(std::pair(tiling.rows, tiling.interleaved), std::pair(goal.tiling.rows, goal.tiling.interleaved));

    const std::vector<Kernel> stages = scheduled_stages(pipeline, tiling);
    for (size_t i = 0; i < stages.size(); ++i) {
      const auto moves_from = [&](const Schedule& from) { return moves(stages[i], from, target); };
      const Schedule reached = descend(Schedule(stages[i]), moves_from, Distance(goal.schedules[i]));
      const Schedule wanted = build_schedule(stages[i], {goal.schedules[i].loops(), goal.schedules[i].stagings()});
      EXPECT_EQ(Distance(wanted)(reached), (std::array<double, 4>{}))
          << "wanted " << wanted.to_string() << "\n   got " << reached.to_string();
    }
  }
}

constexpr std::string_view kRowSums = R"(stages 1 shared 0
%0 = buffer float32 (4) {0 0 0}
%1 = range int64 () {0 0 3}
%2 = accumulator float32 () {0 0 0}
%3 = const bool () {1}
%4 = store float32 () %0 %1 %2 %3
%5 = const float32 () {1}
%6 = const int64 () {4}
%7 = const int64 () {8}
roots %4 %5 %3 %6 %7
axes p4 r8
reductions add
)";

TEST(KernelText, IsReadIntoAxesReductionsAndStores) {
  const Pipeline pipeline = parse_pipeline(kRowSums);
  EXPECT_EQ(describe(pipeline), "reduce_4_8");
  EXPECT_EQ(to_text(pipeline), kRowSums);
}

TEST(KernelText, ThatIsMalformedIsRefusedWithItsLine) {
  const auto refuses = [](std::string_view from, std::string_view to, const char* message) {
    std::string text(kRowSums);
    text.replace(text.find(from), from.size(), to);
    EXPECT_THAT([&] { parse_pipeline(text); }, ThrowsMessage<ValueError>(HasSubstr(message)));
  };
  refuses("stages 1", "stages 0", "line 1: expected a number of 1 or more, found '0'");
  refuses("stages 1", "stages 2", "line 13: expected '%0'");
  refuses("shared 0", "shared 3", "line 11: every stage must start with the same 3 shared axes");
  refuses("range", "rnage", "line 3: expected an op, found 'rnage'");
  refuses("p4", "q4", "line 11: expected an axis such as p8, r8 or o8, found 'q4'");
  refuses("r8", "r9", "line 11: the axis r9 does not match its size");
  refuses("%4 %5 %3", "%3", "line 11: there are too few roots");
  refuses("reductions add", "reductions sub", "line 12: expected an op that combines, found 'sub'");
  refuses("reductions add", "reductions", "line 12: the stage that ends here is not valid: a kernel ends in stores");
  refuses("add\n", "add\nmore", "line 13: expected the end, found 'more'");
  for (size_t size = 0; size < kRowSums.find("reductions"); ++size)
    EXPECT_THROW(parse_pipeline(kRowSums.substr(0, size)), ValueError) << size;
}

TEST(StrategyText, ThatIsMalformedOrIllegalIsRefused) {
  const Pipeline pipeline = parse_pipeline(kRowSums);
  const auto parsing = [&](const char* text) { return [&pipeline, text] { parse_strategy(text, pipeline); }; };
  const char* legal = "threads(0:2) 0:2 blocks(1:2) vector(1:5 padded)";
  EXPECT_EQ(to_text(parse_strategy(legal, pipeline)), legal);
  EXPECT_THAT(parsing("0:4"), ThrowsMessage<ValueError>(HasSubstr("a loop for every axis")));
  EXPECT_THAT(parsing("0:4 2:8"), ThrowsMessage<ValueError>(HasSubstr("a number from 0 to 1")));
  EXPECT_THAT(parsing("0:3 1:8"), ThrowsMessage<ValueError>(HasSubstr("do not cover")));
  EXPECT_THAT(parsing("0:4 1:1 1:99999999999"), ThrowsMessage<ValueError>(HasSubstr("a number from 1 to")));
  EXPECT_THAT(parsing("vector(0:4) 1:8"), ThrowsMessage<ValueError>(HasSubstr("comes last")));
  EXPECT_THAT(parsing("pack(0) 0:4 1:8"), ThrowsMessage<ValueError>(HasSubstr("no such operand")));
  EXPECT_THAT(parsing("0:4 1:8 stage(0)"), ThrowsMessage<ValueError>(HasSubstr("a number")));
  EXPECT_THAT(parsing("0:4 1:8 | 0:4"), ThrowsMessage<ValueError>(HasSubstr("the end")));
}

}  // namespace
}  // namespace gradine::internal
