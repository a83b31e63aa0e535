#include "fusion/epilogues.h"

#include <algorithm>

#include "kernel/access.h"
#include "kernel/contraction.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

constexpr int64_t kShortestVector = 8;
constexpr int64_t kMostScattered = 2;

/// The axis that the kernel's vectors should run along, if that scatters many of its epilogue's accesses.
std::optional<int> scattering_axis(const Kernel& kernel) {
  const std::optional<Contraction> contraction = find_contraction(kernel);
  if (!contraction) return std::nullopt;
  const Nodes accesses = accesses_of(kernel.stores);
  std::optional<int> best;
  for (const int factor : {0, 1}) {
    for (const int position : contraction->own[factor]) {
      const Axis& axis = kernel.axes[position];
      if (axis.extent() < kShortestVector) continue;
      const auto scatters = [&](const Node& access) { return distance(access, axis) > 1; };
      // Under a gate, few terms are left to hide even one scattered store behind.
      if (std::ranges::count_if(accesses, scatters) <= (is_true(kernel.gate) ? kMostScattered : 0)) return std::nullopt;
      if (contraction->own[factor].size() == 1) best = position;
    }
  }
  return best;
}

/// The parallel axes that the raw results should be stored along, outermost first; nothing if they should not be.
std::optional<std::vector<int>> axes_of_results(const Kernel& kernel) {
  if (kernel.reductions.size() != 1) return std::nullopt;
  const std::optional<int> last = scattering_axis(kernel);
  std::vector<int> axes = kernel.axes_with(Role::kParallel);
  int64_t repeats = 1;
  std::erase_if(axes, [&](int position) {
    const Axis& axis = kernel.axes[position];
    const bool varies = depends_on(kernel.reductions[0].value, axis.counter) || depends_on(kernel.gate, axis.counter);
    repeats *= varies ? 1 : axis.extent();
    return !varies;
  });
  if (!last && (repeats == 1 || kernel.points(Role::kReduce) < kShortestVector)) return std::nullopt;
  std::ranges::stable_sort(axes, std::greater(),
                           [&](int axis) { return axis == last ? 0 : distance(kernel.stores[0], kernel.axes[axis]); });
  return axes;
}

}  // namespace

Kernel epilogue_of(const Kernel& kernel, const Node& result) {
  Transform from_memory = substitution({{accumulator(0, result.dtype()), result}});
  const Kernel stores{kernel.axes, {}, boolean(true), kernel.stores};
  return with_axis_order(stores.mapped(std::ref(from_memory)), kernel.axes_with(Role::kParallel));
}

void split_epilogues(FusedGraph& graph) {
  for (FusedKernel& fused : std::exchange(graph.kernels, {})) {
    Kernel& kernel = fused.pipeline.stages[0];
    std::optional<std::vector<int>> axes =
        fused.pipeline.is_single() && !is_hoisted(fused) ? axes_of_results(kernel) : std::nullopt;
    if (!axes) {
      graph.kernels.push_back(std::move(fused));
      continue;
    }
    Node index = integer(0);
    for (const int axis : *axes) index = index * kernel.axes[axis].extent() + kernel.axes[axis].counter;
    const Node result = accumulator(0, kernel.reductions[0].value.dtype());
    const Node results = graph.new_buffer(result.dtype(), extent_of(index));
    const Kernel epilogue = epilogue_of(kernel, load(results, index));
    kernel.stores = {store(results, index, result)};
    std::ranges::sort(*axes);
    std::ranges::copy(kernel.axes_with(Role::kReduce), std::back_inserter(*axes));
    graph.kernels.push_back({with_axis_order(kernel, *axes)});
    graph.kernels.push_back({epilogue});
  }
}

}  // namespace gradine::internal
