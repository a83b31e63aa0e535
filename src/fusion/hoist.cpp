#include "fusion/hoist.h"

#include <algorithm>

#include "ir/walk.h"

namespace gradine::internal {
namespace {

/// What is kept may be this much larger than what it comes from, kernel by kernel and in all. Quantised weights that
/// would grow by more are better expanded again.
constexpr int64_t kGrowth = 2;
constexpr int64_t kSmallBytes = 256 << 10;

}  // namespace

void hoist(FusedGraph& graph) {
  int64_t budget = 0;
  for (const Node& each : graph.buffers) budget += is_steady(each) ? kGrowth * size_in_bytes(each) : 0;
  if (budget == 0) return;
  budget += 16 * kSmallBytes;

  const auto with_present_buffers = [&](const Pipeline& pipeline) {
    Transform transform([&](const Node& node, std::span<const Node> operands) {
      return node.is(Op::kBuffer) ? graph.buffers[id_of(node)] : node.with(operands);
    });
    return pipeline.mapped(std::ref(transform));
  };
  for (FusedKernel& fused : graph.kernels) {
    fused.pipeline = with_present_buffers(fused.pipeline);
    const Nodes roots = fused.pipeline.roots();
    if (fused.base || fused.fault || !find_all(roots, Op::kArgument).empty()) continue;
    NodeSet written;
    for (const Node& write : find_all(roots, Op::kStore)) written.insert(write[0]);
    int64_t read_bytes = 0;
    int64_t written_bytes = 0;
    bool varies = false;
    for (const Node& each : find_all(roots, Op::kBuffer)) {
      (written.contains(each) ? written_bytes : read_bytes) += size_in_bytes(each);
      varies |= written.contains(each) ? std::ranges::count(graph.outputs, id_of(each)) != 0 : !is_steady(each);
    }
    if (varies || written_bytes > std::min(budget, kGrowth * read_bytes + kSmallBytes)) continue;
    budget -= written_bytes;
    for (const Node& each : written)
      graph.buffers[id_of(each)] = buffer({id_of(each), Space::kGlobal, true}, each.dtype(), each.shape());
    fused.pipeline = with_present_buffers(fused.pipeline);
  }
}

}  // namespace gradine::internal
