// How a pipeline runs: its rows in tiles, and each stage on one tile under a schedule of its own.
#pragma once

#include "kernel/loop_nest.h"
#include "kernel/pipeline.h"
#include "kernel/prefetch.h"

namespace gradine::internal {

struct Tiling {
  int64_t rows = 1;
  /// Scratch holds the tile's rows side by side, so that vectors run across them and no row is ever folded.
  bool interleaved = false;
};

struct TiledPipeline {
  /// One for each shared axis. The last counts tiles. The stages use their counters as they would arguments.
  std::vector<Axis> loops;
  bool last_loop_is_serial = false;
  Nodes scratch;
  std::vector<Kernel> stages;
  /// Of the large buffers that the tiles go through from front to back, the part for the tile after next.
  std::vector<Span> ahead;
};

TiledPipeline tile(const Pipeline& pipeline, const Tiling& tiling);

/// Whether the pipeline wants vectors across its rows.
bool wants_interleaving(const Pipeline& pipeline);
Tiling default_tiling(const Pipeline& pipeline, const Target& target);
/// One for each stage. None of them has threads.
std::vector<Schedule> default_schedules(const TiledPipeline& tiled, const Target& target);

LoopNest lower(const TiledPipeline& tiled, const std::vector<Schedule>& schedules, int lanes);

}  // namespace gradine::internal
