#include "fusion/gpu/few_buffers.h"

#include <algorithm>
#include <set>

#include "kernel/local_kernel.h"
#include "support/fail.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

class BufferLimiter {
 public:
  BufferLimiter(FusedGraph& graph, const BindingLimits& limits) : graph_(graph), limits_(limits) {}

  /// Adds it to the graph, after any kernels that are cut from it. The recursion halves the stores.
  void add(FusedKernel fused) {
    Kernel& kernel = fused.pipeline.stages[0];
    steady_ = is_hoisted(fused);
    const bool is_bare_sum = kernel.stores.size() == 1 && kernel.stores[0][2].is(Op::kAccumulator);
    if (!fits(kernel) && !kernel.reductions.empty() && !is_bare_sum) kernel = without_reductions(kernel);
    if (!fits(kernel) && kernel.stores.size() > 1 && !fused.fault) {
      Kernel other = kernel;
      const auto half = std::ssize(kernel.stores) / 2;
      other.stores.resize(half);
      kernel.stores.erase(kernel.stores.begin(), kernel.stores.begin() + half);
      add({other});
      return add(std::move(fused));
    }
    while (!fits(kernel)) kernel = with_part_stored(kernel);
    graph_.kernels.push_back(std::move(fused));
  }

 private:
  /// A schedule may add a buffer of partial results for each reduction.
  bool fits(const Kernel& kernel) const {
    return std::ssize(LocalKernel(kernel, limits_).buffers) + std::ssize(kernel.reductions) <= limits_.count;
  }

  static Node place_among(const Kernel& kernel, const std::vector<int>& axes) {
    Node index = integer(0);
    for (const int axis : axes) index = index * kernel.axes[axis].extent() + kernel.axes[axis].counter;
    return index;
  }

  Kernel without_reductions(const Kernel& kernel) {
    const std::vector<int> axes = kernel.axes_with(Role::kParallel);
    const Node index = place_among(kernel, axes);
    Replacements results;
    for (const Reduction& reduction : kernel.reductions) {
      const DType dtype = reduction.value.dtype();
      const Node totals = graph_.new_buffer(dtype, extent_of(index), steady_);
      add({Kernel{kernel.axes, {reduction}, kernel.gate, {store(totals, index, accumulator(0, dtype))}}});
      results.emplace_back(accumulator(static_cast<int>(results.size()), dtype), load(totals, index));
    }
    Transform from_memory = substitution(results);
    return with_axis_order(Kernel{kernel.axes, {}, boolean(true), kernel.stores}.mapped(std::ref(from_memory)), axes);
  }

  /// The values that read several buffers but not too many, and none that the kernel writes. Those with most come
  /// first.
  Nodes parts_of(const Kernel& kernel) const {
    NodeMap<std::set<int>> sources;
    Nodes parts;
    for (const Node& node : topological_order(kernel.roots())) {
      std::set<int>& own = sources[node];
      if (node.is(Op::kBuffer)) own.insert(id_of(node));
      for (const Node& operand : node.operands()) own.insert(sources.at(operand).begin(), sources.at(operand).end());
      const auto is_read = [&](const Node& write) { return own.contains(id_of(write[0])); };
      if (own.size() > 1 && std::ssize(own) < limits_.count && std::ranges::none_of(kernel.stores, is_read))
        parts.push_back(node);
    }
    std::ranges::reverse(parts);
    std::ranges::stable_sort(parts, std::greater(), [&](const Node& part) { return sources.at(part).size(); });
    return parts;
  }

  Kernel with_part_stored(const Kernel& kernel) {
    for (const Node& part : parts_of(kernel)) {
      std::vector<int> axes;
      Kernel writer{kernel.axes};
      for (Axis& axis : writer.axes) {
        axis.role = Role::kParallel;
        if (depends_on(part, axis.counter)) axes.push_back(static_cast<int>(&axis - writer.axes.data()));
      }
      const Node index = place_among(kernel, axes);
      const Node home = graph_.new_buffer(part.dtype(), extent_of(index), steady_);
      writer.stores = {store(home, index, part)};
      if (!fits(writer)) continue;
      graph_.kernels.push_back({with_axis_order(writer, axes)});
      Node read = load(home, index);
      if (is_index(part))  // so that it keeps its bounds
        read = elementwise(Op::kMin,
                           {elementwise(Op::kMax, {read, integer(part.bounds().min)}), integer(part.bounds().max)});
      Transform transform = substitution({{part, read}});
      return kernel.mapped(std::ref(transform));
    }
    fail<MemoryError>("{} works on more memory than this device can give a kernel: {} buffers of {} bytes",
                      describe(kernel), limits_.count, limits_.bytes);
  }

  FusedGraph& graph_;
  const BindingLimits& limits_;
  bool steady_ = false;
};

}  // namespace

void limit_buffers(FusedGraph& graph, const BindingLimits& limits) {
  if (limits.count == INT32_MAX) return;
  BufferLimiter limiter(graph, limits);
  for (FusedKernel& fused : std::exchange(graph.kernels, {})) limiter.add(std::move(fused));
}

}  // namespace gradine::internal
