// Kernels that run as one, a few rows at a time, so that what they pass to each other stays in cache.
//
//   for each tile of rows:
//     run every stage on those rows
//
// Softmax, the norms, attention and Winograd's convolution are pipelines. Any other kernel is a pipeline of one stage.
#pragma once

#include "kernel/schedule.h"

namespace gradine::internal {

/// A row is one point of the first `shared` axes, which every stage has. Of what earlier stages wrote, a stage reads
/// only its own row. Buffers in Space::kScratch hold one row, and exist only inside the pipeline.
///
/// Tiles are cut along the last shared axis. A stage may reduce over that one, if no later stage reads the result.
struct Pipeline {
  std::vector<Kernel> stages;
  int shared = 0;

  Pipeline(Kernel only) : stages{std::move(only)} {}  // NOLINT(google-explicit-constructor): it is one
  Pipeline(std::vector<Kernel> stages, int shared) : stages(std::move(stages)), shared(shared) {}

  bool is_single() const { return stages.size() == 1; }
  /// Whether a stage reduces over the tiles, which must then run in turn.
  bool accumulates() const;
  Nodes roots() const;
  Pipeline mapped(const std::function<Node(const Node&)>& map) const;
};

/// Joins the axes that are always used together.
Pipeline join_axes(Pipeline pipeline);

Cost estimate_cost(const Pipeline& pipeline);
/// A short name, such as "rows_4096:reduce_1000+map_1000".
std::string describe(const Pipeline& pipeline);
/// Equal pipelines have equal text.
std::string to_text(const Pipeline& pipeline);
int vector_lanes(const Pipeline& pipeline, const Target& target);

}  // namespace gradine::internal
