#include "kernel/staging.h"

#include <algorithm>

#include "ir/walk.h"
#include "kernel/access.h"
#include "kernel/blocking.h"
#include "kernel/lower.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

/// Schedules `fill`, which has one axis for each in `axes` of the tile's kernel and ends in one store to the tile.
Schedule schedule_fill(const Kernel& fill, const StagedTile& tile, const std::vector<int>& axes, int lanes) {
  Schedule schedule(fill);
  if (tile.loops.empty()) return schedule;
  const auto own_axis = [&](const Loop& loop) {
    return static_cast<int>(std::ranges::find(axes, loop.axis) - axes.begin());
  };

  // The tile's own splits make its index linear.
  std::vector<Loop> coarse_first = tile.loops;
  std::ranges::sort(coarse_first, std::greater(), &Loop::stride);
  std::vector<LoopId> finest(axes.size());
  for (int axis = 0; axis < std::ssize(axes); ++axis) finest[axis] = axis;
  for (const Loop& loop : coarse_first) {
    if (loop.stride > 1) finest[own_axis(loop)] = schedule.split(finest[own_axis(loop)], loop.stride);
  }

  const Nodes reads = find_all(fill.stores[0][2], Op::kLoad);
  const auto source_stride = [&](int axis) { return reads.empty() ? 1 : distance(reads.back(), fill.axes[axis]); };
  const auto take_lanes = [&](int axis) {
    const LoopId loop = finest[axis];
    return loop == axis || schedule[loop].extent % lanes == 0 ? schedule.split(loop, lanes) : loop;
  };
  std::vector<LoopId> in_tile;
  const Loop& last = tile.loops.back();
  if (last.stride == 1) {
    const int along = own_axis(last);
    for (int axis = 0; axis < std::ssize(axes); ++axis) {  // a transposing copy moves square blocks
      const bool transposes = axis != along && source_stride(axis) == 1 && source_stride(along) > 1;
      if (!transposes || !in_tile.empty() || schedule[finest[axis]].extent < lanes) continue;
      if (finest[axis] != axis && schedule[finest[axis]].extent % lanes != 0) continue;
      schedule.unroll(in_tile.emplace_back(take_lanes(axis)));
    }
    const bool whole = last.in_tile() && in_tile.empty();
    schedule.vectorize(in_tile.emplace_back(whole || last.extent < lanes ? finest[along] : take_lanes(along)));
  }

  std::vector<LoopId> order;
  for (const Loop& loop : schedule.loops()) {
    if (!loop.in_tile()) order.push_back(loop.id);
  }
  std::ranges::stable_sort(order, std::greater(), [&](LoopId loop) {
    return static_cast<double>(source_stride(schedule[loop].axis)) * static_cast<double>(schedule[loop].stride);
  });
  order.insert(order.end(), in_tile.begin(), in_tile.end());
  schedule.reorder(order);
  return schedule;
}

}  // namespace

StagedTile::StagedTile(const Kernel& kernel, const Schedule& schedule, const Staging& staging)
    : value(staged_value(kernel, staging)) {
  for (const Loop& loop :
       std::span(schedule.loops()).subspan(staging.loop == kAhead ? 0 : schedule.position(staging.loop))) {
    if (loop.extent == 1 || !depends_on(value, kernel.axes[loop.axis].counter)) continue;
    loops.push_back(loop);
    elements *= loop.extent;
  }
  if (staging.layout == StageLayout::kTileFirst) {
    std::ranges::stable_partition(loops, [](const Loop& loop) { return loop.kind == LoopKind::kUnroll; });
  }
}

Node StagedTile::index(const std::function<Node(const Loop&)>& counter) const {
  Node place = integer(0);
  for (const Loop& loop : loops) place = place * loop.extent + counter(loop);
  return place;
}

int64_t StagedTile::span(int axis) const {
  int64_t widest = 0;
  for (const Loop& loop : loops) widest = std::max(widest, loop.axis == axis ? loop.extent * loop.stride : 0);
  return widest;
}

Fill make_fill(const Kernel& kernel, const StagedTile& tile, const Node& into, const Nodes& origin, int lanes,
               int& next_counter) {
  Kernel fill;
  std::vector<int> axes;
  Replacements positions;
  for (int position = 0; position < std::ssize(kernel.axes); ++position) {
    const Axis& axis = kernel.axes[position];
    Node place = origin[position];
    if (const int64_t span = tile.span(position)) {
      const bool divides = !axis.is_symbolic() && axis.extent() % span == 0;
      const Node size = divides ? integer(span) : minimum(axis.size - place, integer(span));
      fill.axes.push_back({range(next_counter++, size.bounds().max), size});
      axes.push_back(position);
      place = place + fill.axes.back().counter;
    }
    positions.emplace_back(axis.counter, place);
  }
  const Node index = tile.index([&](const Loop& loop) {
    return fill.axes[std::ranges::find(axes, loop.axis) - axes.begin()].counter / loop.stride % loop.extent;
  });
  fill.stores = {store(into, index, substitute(tile.value, positions))};
  const Schedule schedule = schedule_fill(fill, tile, axes, lanes);
  const bool has_room = std::ranges::all_of(schedule.loops(), [&](const Loop& loop) {
    return !loop.in_tile() || tile.span(axes[loop.axis]) % loop.extent == 0;
  });
  return {fill, schedule, has_room};
}

Node packed_buffer(const Kernel& kernel, const Schedule& schedule, const Staging& staging) {
  int id = 0;
  for (const Node& each : find_all(kernel.roots(), Op::kBuffer)) id = std::max(id, id_of(each) + 1);
  if (const auto partials = partial_results(kernel, schedule)) id += static_cast<int>(partials->buffers.size());
  for (const Staging& other : schedule.stagings())
    id += other.loop == kAhead && other.operand < staging.operand ? 1 : 0;
  const StagedTile tile(kernel, schedule, staging);
  const auto varies_in_size = [&](const Loop& loop) { return kernel.axes[loop.axis].is_symbolic(); };
  const bool steady = is_steady_value(tile.value) && std::ranges::none_of(tile.loops, varies_in_size);
  return buffer({id, Space::kGlobal, steady}, tile.value.dtype(), {tile.elements});
}

Fill make_packing(const Kernel& kernel, const Schedule& schedule, const Staging& staging, const Target& target) {
  int next_counter = 0;
  Fill fill = make_fill(kernel, StagedTile(kernel, schedule, staging), packed_buffer(kernel, schedule, staging),
                        Nodes(kernel.axes.size(), integer(0)), vector_lanes(kernel, target), next_counter);
  const std::vector<Loop>& loops = fill.schedule.loops();
  const auto outermost = std::ranges::find_if(loops, [](const Loop& loop) { return loop.extent > 1; });
  if (outermost == loops.end() || outermost->in_tile() || useful_threads(estimate_cost(fill.kernel), target) == 1)
    return fill;
  std::vector<LoopId> order;
  for (const Loop& loop : loops) order.push_back(loop.id);
  // The loops before it have one step, but a coarser loop of its own axis must stay outside it.
  if (std::none_of(loops.begin(), outermost, [&](const Loop& loop) { return loop.axis == outermost->axis; })) {
    const LoopId threads = outermost->id;
    std::ranges::stable_partition(order, [&](LoopId loop) { return loop == threads; });
    fill.schedule.reorder(order);
    fill.schedule.map_to_threads(threads);
  }
  return fill;
}

bool is_steady_value(const Node& value) {
  const Nodes buffers = find_all(value, Op::kBuffer);
  return !buffers.empty() && std::ranges::all_of(buffers, is_steady) && find_all(value, Op::kArgument).empty();
}

}  // namespace gradine::internal
