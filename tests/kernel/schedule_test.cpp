#include "kernel/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "gradine/context.h"
#include "gradine/error.h"
#include "ir/walk.h"
#include "kernel/default_schedule.h"
#include "kernel/lower.h"
#include "runtime/compile.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

constexpr float kUnwritten = 12345;

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  int64_t below(int64_t count) { return static_cast<int64_t>(engine_() % static_cast<uint64_t>(count)); }
  bool one_in(int64_t count) { return below(count) == 0; }
  int64_t among(std::initializer_list<int64_t> choices) { return choices.begin()[below(std::ssize(choices))]; }
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(static_cast<int64_t>(i))]);
  }

 private:
  std::mt19937_64 engine_;
};

/// A kernel with the value of its one argument. Its data are small integers, so sums are exact in any order.
struct Case {
  Kernel kernel;
  uint64_t argument = 0;
  Nodes buffers;

  /// A new buffer over `axes`, laid out in a random order, and the index into it.
  std::pair<Node, Node> over(Nodes axes, Dice& dice) {
    dice.shuffle(axes);
    Node index = integer(0);
    for (const Node& axis : axes) index = index * (axis.bounds().max + 1) + axis;
    buffers.push_back(buffer({static_cast<int>(buffers.size())}, DType::kFloat32, {index.bounds().max + 1}));
    return {buffers.back(), index};
  }
  Node read(const Nodes& axes, Dice& dice) {
    const auto [source, index] = over(axes, dice);
    return load(source, index);
  }
  void write(const Nodes& axes, const Node& value, Dice& dice) {
    const auto [target, index] = over(axes, dice);
    kernel.stores.push_back(store(target, index, value));
  }
};

Case random_case(Dice& dice, std::initializer_list<int64_t> sizes) {
  Case made;
  Kernel& kernel = made.kernel;
  bool symbolic = dice.one_in(4);
  const auto axis = [&](Role role) {
    const int64_t size = dice.among(sizes);
    if (!symbolic || !dice.one_in(3)) return kernel.add_axis(integer(size), role);
    symbolic = false;
    made.argument = dice.below(size + 1);
    return kernel.add_axis(Node::make(Op::kArgument, DType::kInt64, {}, {}, Symbol{0, {0, size}}), role);
  };
  const Node m = axis(Role::kParallel);
  const Node n = axis(Role::kParallel);
  const Node sum = accumulator(0, DType::kFloat32);
  const auto product = [](const Node& a, const Node& b) { return elementwise(Op::kMul, {a, b}); };
  switch (dice.below(5)) {
    case 0: {  // a map with two outputs
      const Node value = product(made.read({m, n}, dice), made.read({dice.one_in(2) ? m : n}, dice));
      made.write({m, n}, value, dice);
      made.write({m, n}, elementwise(Op::kAdd, {value, cast(m, DType::kFloat32)}), dice);
      break;
    }
    case 1: {  // two reductions in one sweep
      const Node value = made.read({m, n, axis(Role::kReduce), kernel.add_axis(integer(3), Role::kReduce)}, dice);
      kernel.reductions = {{Op::kAdd, value}, {Op::kMax, value}};
      made.write({m, n}, sum, dice);
      made.write({m, n}, accumulator(1, DType::kFloat32), dice);
      break;
    }
    case 2: {  // a batched product with a bias
      const Node batch = kernel.add_axis(integer(2), Role::kParallel);
      const Node k = axis(Role::kReduce);
      kernel.reductions = {{Op::kAdd, product(made.read({batch, m, k}, dice), made.read({batch, k, n}, dice))}};
      made.write({batch, m, n}, elementwise(Op::kAdd, {sum, made.read({n}, dice)}), dice);
      break;
    }
    case 3: {  // a padded convolution, gated where it reads the padding
      const Node tap = kernel.add_axis(integer(3), Role::kReduce);
      const Node channel = axis(Role::kReduce);
      const auto [image, index] = made.over({m, channel}, dice);
      kernel.gate = inside(m + tap + -1, integer(m.bounds().max + 1));
      const Node pixel = load(image, substitute(index, {{m, m + tap + -1}}), kernel.gate, constant(0, DType::kFloat32));
      kernel.reductions = {{Op::kAdd, product(pixel, made.read({tap, channel, n}, dice))}};
      made.write({m, n}, sum, dice);
      break;
    }
    default: {  // a running sum
      const Node step = axis(Role::kOrdered);
      const Node value = made.read({m, n, step}, dice);
      const auto [totals, index] = made.over({m, n, step}, dice);
      const Node before =
          load(totals, substitute(index, {{step, step + -1}}), less(integer(0), step), constant(0, DType::kFloat32));
      kernel.stores = {store(totals, index, elementwise(Op::kAdd, {before, value}))};
    }
  }
  return made;
}

Schedule random_attempt(const Kernel& kernel, Dice& dice) {
  Schedule schedule(kernel);
  std::vector<std::vector<LoopId>> pending;  // each axis's loops, coarse first
  std::vector<LoopId> order;
  std::vector<LoopId> tile;
  const int64_t vector_axis = dice.below(std::ssize(kernel.axes) + 1);
  std::optional<LoopId> vector;
  for (int axis = 0; axis < std::ssize(kernel.axes); ++axis) {
    const Role role = kernel.axes[axis].role;
    if (role != Role::kOrdered && axis == vector_axis) {
      schedule.vectorize(*(vector = schedule.split(axis, dice.among({2, 3, 4, 8, 12, 16}))));
    } else if (role == Role::kParallel && dice.one_in(2)) {
      schedule.unroll(tile.emplace_back(schedule.split(axis, dice.among({2, 3, 4, 8}))));
    }
    std::vector<LoopId> loops{axis};
    while (loops.size() < 3 && dice.one_in(2)) loops.insert(loops.begin() + 1, schedule.split(axis, 1 + dice.below(4)));
    if (role != Role::kOrdered && dice.one_in(3)) {
      schedule.map_to_threads(order.emplace_back(axis));
      loops.erase(loops.begin());
    }
    for (const LoopId loop : role == Role::kReduce ? loops : std::vector<LoopId>{}) {
      if (dice.one_in(4)) schedule.combine_in_blocks(loop);
      if (schedule[loop].extent <= 3 && dice.one_in(4)) schedule.write_out(loop);
    }
    pending.push_back(loops);
  }
  const size_t threads = order.size();
  while (std::erase(pending, std::vector<LoopId>{}), !pending.empty()) {
    auto& loops = pending[dice.below(std::ssize(pending))];
    order.push_back(loops.front());
    loops.erase(loops.begin());
  }
  for (int operand = 0; operand < std::ssize(stageable_operands(kernel)) && order.size() > threads; ++operand) {
    const LoopId loop = order[threads + dice.below(static_cast<int64_t>(order.size() - threads))];
    const StageLayout layout = dice.one_in(2) ? StageLayout::kAsRead : StageLayout::kTileFirst;
    if (dice.one_in(2)) schedule.stage({operand, dice.one_in(3) ? kAhead : loop, layout, dice.one_in(4)});
  }
  if (vector) tile.push_back(*vector);
  for (const LoopId loop : tile) {
    if (dice.one_in(4)) schedule.pad(loop);
    order.push_back(loop);
  }
  schedule.reorder(order);
  return schedule;
}

Schedule random_schedule(const Kernel& kernel, Dice& dice) {
  while (true) {
    Schedule schedule = random_attempt(kernel, dice);
    if (schedule.fault(kernel).empty()) return schedule;
  }
}

using Memory = std::vector<std::vector<float>>;

Memory run(const Case& given, const Schedule& schedule, const char* device_name, const Target& target) {
  const CompiledKernel compiled = compile(given.kernel, schedule, find_device(device_name), target);
  Dice dice(1);
  Memory memory;
  for (const Node& each : given.buffers) {
    const bool written = std::ranges::any_of(given.kernel.stores, [&](const Node& write) { return write[0] == each; });
    for (float& value : memory.emplace_back(elements(each))) {
      value = written ? kUnwritten : static_cast<float>(dice.below(9) - 4);
    }
  }
  for (const Node& each : compiled.temporaries) memory.emplace_back(size_in_bytes(each) / sizeof(float), kUnwritten);
  std::vector<void*> addresses;
  for (auto& each : memory) addresses.push_back(each.data());
  for (const auto& launch : compiled.launches) launch.program->launch(addresses.data(), &given.argument);
  memory.resize(given.buffers.size());
  return memory;
}

Memory run_unscheduled(const Case& given, const char* device_name) {
  return run(given, Schedule(given.kernel), device_name, {});
}

TEST(Schedule, RandomLegalOnesGiveTheSameResultAsNone) {
  const Context verified("VERIFY", 1);
  for (uint64_t seed = 0; seed < 600; ++seed) {
    Dice dice(seed);
    const Case given = random_case(dice, {2, 3, 5, 7, 8, 11, 13, 16, 17});
    const Schedule schedule = random_schedule(given.kernel, dice);
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << describe(given.kernel) << " "
                                    << schedule.to_string());
    const Memory expected = run_unscheduled(given, "INTERP");
    const Target target{.vector_bytes = static_cast<int>(dice.among({16, 32, 64})),
                        .threads = 2,
                        .divides_slowly = dice.one_in(2),
                        .decomposed = {}};
    ASSERT_EQ(run(given, schedule, "INTERP", target), expected);
    if (seed % 6 == 0) {
      ASSERT_EQ(run(given, schedule, "CPU", target), expected);
    }
  }
}

TEST(Schedule, DefaultOnesAreRightForAnyMachine) {
  const Context verified("VERIFY", 1);
  for (uint64_t seed = 0; seed < 120; ++seed) {
    Dice dice(seed);
    const Case given = random_case(dice, {2, 5, 16, 31, 64, 97, 211, 307});
    const Target target{.vector_bytes = static_cast<int>(dice.among({16, 32, 64})),
                        .vector_registers = static_cast<int>(dice.among({16, 32})),
                        .threads = static_cast<int>(dice.among({1, 2, 7, 64})),
                        .l1_bytes = dice.among({1 << 10, 32 << 10}),
                        .l2_bytes = dice.among({16 << 10, 1 << 20}),
                        .has_fma = true,
                        .decomposed = {}};
    const Schedule schedule = default_schedule(given.kernel, target);
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << describe(given.kernel) << " "
                                    << schedule.to_string());
    const bool small = estimate_cost(given.kernel).instructions < 300'000;
    ASSERT_EQ(run(given, schedule, small ? "INTERP" : "CPU", target), run_unscheduled(given, "CPU"));
  }
}

Kernel matmul(int64_t size) {
  Kernel kernel;
  const Node m = kernel.add_axis(integer(size), Role::kParallel);
  const Node n = kernel.add_axis(integer(size), Role::kParallel);
  const Node k = kernel.add_axis(integer(size), Role::kReduce);
  const auto matrix = [&](int id) { return buffer({id}, DType::kFloat32, {size * size}); };
  kernel.reductions = {
      {Op::kAdd, elementwise(Op::kMul, {load(matrix(0), m * size + k), load(matrix(1), k * size + n)})}};
  kernel.stores = {store(matrix(2), m * size + n, accumulator(0, DType::kFloat32))};
  return kernel;
}

TEST(Schedule, PrintsItsLoopsFromTheOutsideIn) {
  Schedule schedule(matmul(100));
  const LoopId rows = schedule.split(0, 6);
  const LoopId columns = schedule.split(1, 16);
  schedule.map_to_threads(1);
  schedule.unroll(rows);
  schedule.vectorize(columns);
  schedule.reorder({1, 0, 2, rows, columns});
  schedule.stage({1, 0, StageLayout::kAsRead});
  EXPECT_EQ(schedule.to_string(), "threads(1:7) stage(1) 0:17 2:100 unroll(0:6) vector(1:16)");
}

TEST(Schedule, AnIllegalOneIsRefusedWithTheReason) {
  const Kernel kernel = matmul(100);
  Schedule schedule(kernel);
  const LoopId inner = schedule.split(0, 10);
  schedule.reorder({inner, 0, 1, 2});
  EXPECT_EQ(schedule.fault(kernel), "loop 1: an axis's loops go from coarse to fine");
  EXPECT_THROW(lower(kernel, schedule, 8), ValueError);
}

TEST(Schedule, ALargeProductGetsAFullRegisterTileStagingAndThreads) {
  for (const auto& [vector_bytes, registers] : {std::pair(32, 16), std::pair(64, 32), std::pair(16, 32)}) {
    const Target target{
        .vector_bytes = vector_bytes, .vector_registers = registers, .threads = 4, .has_fma = true, .decomposed = {}};
    const Schedule schedule = default_schedule(matmul(1000), target);
    int64_t tile = 1;
    for (const Loop& loop : schedule.loops()) tile *= loop.in_tile() ? loop.extent : 1;
    EXPECT_GE(tile * 4 / vector_bytes, registers / 2) << schedule.to_string();
    EXPECT_LT(tile * 4 / vector_bytes, registers) << schedule.to_string();
    EXPECT_FALSE(schedule.stagings().empty());
    EXPECT_EQ(schedule.loops()[0].kind, LoopKind::kThreads);
  }
}

TEST(Interpreter, ReportsAnAccessOutsideABuffer) {
  Case given;
  const Node index = given.kernel.add_axis(integer(5), Role::kParallel);
  given.buffers = {buffer({0}, DType::kFloat32, {5})};
  given.kernel.stores = {store(given.buffers[0], index + 1, constant(1, DType::kFloat32))};
  EXPECT_THROW(run_unscheduled(given, "INTERP"), Error);
}

}  // namespace
}  // namespace gradine::internal
