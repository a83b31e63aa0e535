#include "kernel/pipeline.h"

#include <fmt/format.h>

#include <algorithm>

namespace gradine::internal {

bool Pipeline::accumulates() const {
  const auto reduces = [&](const Kernel& stage) { return stage.axes[shared - 1].role == Role::kReduce; };
  return shared > 0 && std::ranges::any_of(stages, reduces);
}

Nodes Pipeline::roots() const {
  Nodes nodes;
  for (const Kernel& stage : stages) std::ranges::move(stage.roots(), std::back_inserter(nodes));
  return nodes;
}

Pipeline Pipeline::mapped(const std::function<Node(const Node&)>& map) const {
  Pipeline result = *this;
  for (Kernel& stage : result.stages) stage = stage.mapped(map);
  return result;
}

Cost estimate_cost(const Pipeline& pipeline) {
  Cost total;
  for (const Kernel& stage : pipeline.stages) {
    const Cost cost = estimate_cost(stage);
    total.flops += cost.flops;
    total.instructions += cost.instructions;
  }
  total.bytes = bytes_touched(pipeline.stages);
  return total;
}

std::string describe(const Pipeline& pipeline) {
  if (pipeline.is_single()) return describe(pipeline.stages[0]);
  std::vector<int64_t> rows;
  for (const Axis& axis : std::span(pipeline.stages[0].axes).first(pipeline.shared)) rows.push_back(axis.extent());
  if (rows.empty()) rows.push_back(1);
  std::vector<std::string> names;
  for (Kernel stage : pipeline.stages) {
    stage.axes.erase(stage.axes.begin(), stage.axes.begin() + pipeline.shared);
    names.push_back(describe(stage));
  }
  return fmt::format("rows_{}:{}", fmt::join(rows, "x"), fmt::join(names, "+"));
}

std::string to_text(const Pipeline& pipeline) {
  std::string text = fmt::format("stages {} shared {}\n", pipeline.stages.size(), pipeline.shared);
  for (const Kernel& stage : pipeline.stages) text += to_text(stage);
  return text;
}

int vector_lanes(const Pipeline& pipeline, const Target& target) {
  int lanes = vector_lanes(pipeline.stages[0], target);
  for (const Kernel& stage : pipeline.stages) lanes = std::min(lanes, vector_lanes(stage, target));
  return lanes;
}

}  // namespace gradine::internal
