#include "kernel/prefetch.h"

#include <algorithm>
#include <ranges>

#include "kernel/access.h"
#include "kernel/staging.h"
#include "support/arithmetic.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kMostLines = 8;  // for one step

/// A load of the first element that the loops from `level` on read of an operand; none unless they read it in order.
Node block_start(const Kernel& kernel, const Schedule& schedule, const Nodes& counters, int operand, size_t level) {
  const auto counter = [&](const Loop& loop) {
    const size_t position = schedule.position(loop.id);
    return position < level ? counters[position] : integer(0);
  };
  const auto staging = std::ranges::find(schedule.stagings(), operand, &Staging::operand);
  if (staging != schedule.stagings().end()) {
    if (staging->loop != kAhead) return {};
    return load(packed_buffer(kernel, schedule, *staging), StagedTile(kernel, schedule, *staging).index(counter));
  }
  const Node factor = stageable_operands(kernel)[operand];
  if (!factor.is(Op::kLoad)) return {};
  int64_t stride = 1;
  for (const Loop& loop : std::views::reverse(std::span(schedule.loops()).subspan(level))) {
    const int64_t step = distance(factor, kernel.axes[loop.axis]) * loop.stride;
    if (step == 0 || loop.extent == 1) continue;
    if (step != std::exchange(stride, stride * loop.extent)) return {};
  }
  Replacements positions;
  for (const Axis& axis : kernel.axes) positions.emplace_back(axis.counter, integer(0));
  for (const Loop& loop : schedule.loops())
    positions[loop.axis].second = positions[loop.axis].second + counter(loop) * loop.stride;
  return load(factor[0], substitute(factor[1], positions));
}

Block prefetch_factor(const Kernel& kernel, const Schedule& schedule, const Nodes& counters, int operand) {
  const Node factor = stageable_operands(kernel)[operand];
  const std::vector<Loop>& loops = schedule.loops();
  const auto varies = [&](const Loop& loop) { return depends_on(factor, kernel.axes[loop.axis].counter); };
  const auto reuses = [&](const Loop& loop) {
    return loop.kind == LoopKind::kSerial && loop.extent > 1 && !varies(loop);
  };
  const size_t level = std::ranges::find_if(loops, reuses) - loops.begin();
  if (level == loops.size() || !is_steady_value(factor)) return {};
  const Node start = block_start(kernel, schedule, counters, operand, level);
  int64_t size = 1;
  for (const Loop& loop : std::span(loops).subspan(level)) size *= varies(loop) ? loop.extent : 1;
  if (!start || size >= elements(start[0])) return {};
  const Span next{start[0], start[1] + size, size};
  if (!kernel.axes[loops[level].axis].is_symbolic()) return prefetch(next, schedule, counters, level);
  // The rows may be few, so the first of them fetch it all.
  constexpr int64_t kFetchingSteps = 6;
  Nodes early = counters;
  early[level] = minimum(counters[level], integer(kFetchingSteps - 1));
  return prefetch(next, schedule, early, level);
}

/// The buffers that a reduction reads once, in panels as wide as its tile: (panels, terms, lanes).
Block prefetch_panels(const Kernel& kernel, const Schedule& schedule, const Nodes& counters) {
  constexpr int64_t kBytesAhead = 1024;
  const std::vector<int> parallel = kernel.axes_with(Role::kParallel);
  const std::vector<Loop>& loops = schedule.loops();
  if (parallel.size() != 2 || kernel.reductions.empty() || !schedule.stagings().empty()) return {};
  const Axis& panels = kernel.axes[parallel[0]];
  const Axis& lanes = kernel.axes[parallel[1]];
  const auto reduces = [&](const Loop& loop) { return kernel.axes[loop.axis].role == Role::kReduce; };
  const size_t level = std::ranges::find_if(loops, reduces) - loops.begin();
  const auto is_panel = [&](const Loop& loop) { return loop.axis == parallel[0]; };
  if (loops.back().axis != parallel[1] || loops.back().extent != lanes.extent() ||
      std::ranges::any_of(std::span(loops).subspan(level), is_panel))
    return {};
  Node panel = integer(0);
  for (size_t i = 0; i < level; ++i) panel = is_panel(loops[i]) ? panel + counters[i] * loops[i].stride : panel;

  Block block;
  NodeSet seen;
  for (const Reduction& reduction : kernel.reductions) {
    for (const Node& read : find_all(reduction.value, Op::kLoad)) {
      const int64_t size = distance(read, panels);
      if (distance(read, lanes) != 1 || size * panels.extent() != elements(read[0]) || !seen.insert(read[0]).second)
        continue;
      const int64_t ahead = kBytesAhead / itemsize(read.dtype());
      append(block, prefetch({read[0], panel * size + ahead, size}, schedule, counters, level));
    }
  }
  return block;
}

}  // namespace

Block prefetch(const Span& span, const Schedule& schedule, const Nodes& counters, size_t level) {
  int64_t steps = 1;
  Node step = integer(0);
  for (; level < counters.size() && !schedule.loops()[level].in_tile(); ++level) {
    const int64_t extent = counters[level].is(Op::kConst) ? schedule.loops()[level].extent : extent_of(counters[level]);
    steps *= extent;
    step = step * extent + counters[level];
  }
  const int64_t each = ceil_divide(span.count, steps);
  const int64_t line = kCacheLine / itemsize(span.buffer.dtype());
  Block block;
  for (int64_t offset = 0; offset < std::min(each, kMostLines * line); offset += line)
    block.push_back(
        {.kind = Statement::Kind::kPrefetch, .value = span.first + step * each + offset, .buffer = span.buffer});
  return block;
}

Block prefetch_weights(const Kernel& kernel, const Schedule& schedule, const Nodes& counters) {
  Block block = prefetch_panels(kernel, schedule, counters);
  for (int operand = 0; operand < std::ssize(stageable_operands(kernel)); ++operand)
    append(block, prefetch_factor(kernel, schedule, counters, operand));
  return block;
}

Block prefetch_epilogue(const Kernel& kernel, const Schedule& schedule, const Nodes& counters, size_t level) {
  constexpr int64_t kFewestTerms = 32;
  constexpr int64_t kFewestBytes = 512 << 10;  // less is in the nearer caches anyway
  const std::vector<Loop>& loops = schedule.loops();
  if (loops.size() < level + 3 || kernel.points(Role::kReduce) < kFewestTerms) return {};
  const Loop& rows = loops[loops.size() - 2];
  const Loop& columns = loops.back();
  const auto is_parallel = [&](const Loop& loop) { return kernel.axes[loop.axis].role == Role::kParallel; };
  if (rows.kind != LoopKind::kUnroll || columns.kind != LoopKind::kVector || !is_parallel(rows) ||
      !is_parallel(columns))
    return {};
  Replacements corner;
  for (const Axis& axis : kernel.axes) corner.emplace_back(axis.counter, integer(0));
  for (size_t i = 0; i < level; ++i)
    corner[loops[i].axis].second = corner[loops[i].axis].second + counters[i] * loops[i].stride;

  Block block;
  for (const Node& access : accesses_of(kernel.stores)) {
    const int64_t pitch = distance(access, kernel.axes[rows.axis]);
    if (!is_global(access[0]) || size_in_bytes(access[0]) < kFewestBytes || pitch == 0 || pitch == kIrregular ||
        distance(access, kernel.axes[columns.axis]) != 1 || !find_all(access[1], Op::kLoad).empty())
      continue;
    const Node first = substitute(access[1], corner);
    for (int64_t row = 0; row < rows.extent; ++row) {
      for (int64_t column = 0; column < columns.extent; column += kCacheLine / itemsize(access[0].dtype()))
        block.push_back(
            {.kind = Statement::Kind::kPrefetch, .value = first + (row * pitch + column), .buffer = access[0]});
    }
  }
  return block;
}

}  // namespace gradine::internal
