#include "kernel/staging.h"

#include <algorithm>

#include "ir/walk.h"
#include "kernel/access.h"
#include "symbolic/index.h"

namespace gradine::internal {

StagedTile::StagedTile(const Kernel& kernel, const Schedule& schedule, const Staging& staging) {
  const Node operand = stageable_operands(kernel)[staging.operand];
  for (const Loop& loop : std::span(schedule.loops()).subspan(schedule.position(staging.loop))) {
    if (loop.extent == 1 || !depends_on(operand, kernel.axes[loop.axis].counter)) continue;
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

}  // namespace gradine::internal
