// Applies a schedule to a kernel.
#pragma once

#include <optional>

#include "ir/walk.h"
#include "kernel/loop_nest.h"
#include "kernel/prefetch.h"
#include "kernel/schedule.h"

namespace gradine::internal {

/// Values stay tile-shaped. `lanes` is the width to which legalisation will cut them. With `has_room`, the output has
/// room for whole vectors, and the lanes past an axis's end are written too.
LoopNest lower(const Kernel& kernel, const Schedule& schedule, int lanes, bool has_room = false);

/// What the kernels that are lowered into one nest share.
struct NestNames {
  int next_counter;
  Nodes locals = {};
  std::vector<Span> prefetched = {};  // by the next kernel

  Node local(Space space, DType dtype, int64_t elements) {
    return locals.emplace_back(buffer({static_cast<int>(locals.size()), space}, dtype, {elements}));
  }
};

/// One part of a nest whose task is `task`.
Block lower(const Kernel& kernel, const Schedule& schedule, int lanes, NestNames& names, const Node& task,
            bool has_room = false);

/// `access` on `operands`, done only where the `masks` of the axes that it runs along hold.
Node masked_access(const Kernel& kernel, const Node& access, std::span<const Node> operands,
                   std::span<const Node> masks);

/// `total` with one more term.
Node accumulated(const Reduction& reduction, const Node& total, Transform& in_loops);

/// When threads share a reduce axis, the lowered nest only fills `buffers`, and `finish` must run after it.
struct PartialResults {
  Nodes buffers;  // one for each reduction, numbered after the kernel's own
  Kernel finish;
};
std::optional<PartialResults> partial_results(const Kernel& kernel, const Schedule& schedule);

/// The width of the vectors that a tile's vector axis is cut into: a power of two that divides it.
constexpr int64_t cut_width(int64_t extent, int lanes) { return std::min<int64_t>(extent & -extent, lanes); }

}  // namespace gradine::internal
