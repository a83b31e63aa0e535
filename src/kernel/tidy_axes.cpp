// Gives a kernel the axes that its indices are linear in, whatever reshapes they came through.
#include <algorithm>
#include <numeric>

#include "kernel/access.h"
#include "kernel/pipeline.h"
#include "support/arithmetic.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

/// `kernel` over new axes. `express` says what the old counters are, given the new ones.
Kernel with_axes(const Kernel& kernel, const std::vector<Axis>& axes,
                 const std::function<Replacements(const Nodes&)>& express) {
  Kernel numbered;
  Nodes counters;
  for (const Axis& axis : axes) counters.push_back(numbered.add_axis(axis.size, axis.role));
  Transform transform = substitution(express(counters));
  Kernel result = kernel.mapped(std::ref(transform));
  result.axes = numbered.axes;
  return result;
}

/// Replaces the axes at `positions` by `parts`, which take the first one's place.
Kernel replace_axes(const Kernel& kernel, const std::vector<int>& positions, const std::vector<int64_t>& parts,
                    const std::function<Nodes(std::span<const Node>)>& express) {
  std::vector<Axis> axes;
  size_t first = 0;
  for (int axis = 0; axis < std::ssize(kernel.axes); ++axis) {
    if (std::ranges::count(positions, axis) == 0) axes.push_back(kernel.axes[axis]);
    if (axis != positions[0]) continue;
    first = axes.size();
    for (const int64_t part : parts) axes.push_back({Node(), integer(part), kernel.axes[axis].role});
  }
  return with_axes(kernel, axes, [&](const Nodes& counters) {
    Replacements replacements;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].counter) replacements.emplace_back(axes[i].counter, counters[i]);
    }
    const Nodes values = express(std::span(counters).subspan(first, parts.size()));
    for (size_t i = 0; i < values.size(); ++i) replacements.emplace_back(kernel.axes[positions[i]].counter, values[i]);
    return replacements;
  });
}

/// Lengthens an axis to `extent`, with nothing done at the new points.
Kernel padded(Kernel kernel, int position, int64_t extent) {
  const Axis old = std::exchange(kernel.axes[position], {range(position, extent), integer(extent), Role::kParallel});
  Transform lengthen = substitution({{old.counter, kernel.axes[position].counter}});
  const Node exists = less(kernel.axes[position].counter, old.size);
  kernel = kernel.mapped([&](const Node& root) { return with_mask(lengthen(root), exists); });
  kernel.gate = both(kernel.gate, exists);
  return kernel;
}

bool split_one(Kernel& kernel) {
  for (const Node& node : topological_order(kernel.roots())) {
    if ((!node.is(Op::kFloorDiv) && !node.is(Op::kMod)) || !node[1].is(Op::kConst) || !is_index(node[0])) continue;
    const int64_t divisor = node[1].bounds().min;
    const Sum dividend(node[0]);
    for (int position = 0; position < std::ssize(kernel.axes) && divisor > 1; ++position) {
      const Axis& axis = kernel.axes[position];
      const int64_t coefficient = dividend.coefficient(axis.counter);
      if (coefficient == 0 || axis.is_symbolic()) continue;
      const int64_t period = divisor / std::gcd(divisor, coefficient);
      if (period == 1 || period >= axis.extent()) continue;
      // The gradient of a strided window skips its zeros only if each phase of the stride is a point of its own.
      const bool is_phase =
          axis.role == Role::kParallel && std::ranges::count(find_all(kernel.gate, Op::kMod), node) != 0;
      if (axis.extent() % period != 0 && !is_phase) continue;
      const int64_t groups = ceil_divide(axis.extent(), period);
      if (axis.extent() % period != 0) kernel = padded(kernel, position, groups * period);
      kernel = replace_axes(kernel, {position}, {groups, period},
                            [&](std::span<const Node> parts) { return Nodes{parts[0] * period + parts[1]}; });
      return true;
    }
  }
  return false;
}

/// Whether the two counters appear only as multiples of `outer * inner.extent() + inner`.
bool always_together(const Nodes& nodes, const Axis& outer, const Axis& inner) {
  return std::ranges::all_of(nodes, [&](const Node& node) {
    const auto is_either = [&](const Node& operand) { return operand == outer.counter || operand == inner.counter; };
    if (std::ranges::none_of(node.operands(), is_either)) return true;
    if (!node.is(Op::kLinear)) return false;
    const Sum sum(node);
    return sum.coefficient(outer.counter) == sum.coefficient(inner.counter) * inner.extent();
  });
}

/// Joins two of the axes in [first, end), in all of `kernels` alike. With `keep_order`, the outer one is the earlier.
bool join_one(std::span<Kernel> kernels, int first, int end, bool keep_order) {
  // The terms are wrapped so that a bare counter among them counts as a use.
  Nodes roots;
  for (const Kernel& kernel : kernels) {
    for (const Node& root : kernel.roots()) roots.push_back(derive(Op::kIdentity, root, {}));
  }
  const Nodes nodes = topological_order(roots);
  for (int i = first; i < end; ++i) {
    for (int j = keep_order ? i + 1 : first; j < end; ++j) {
      const Axis& outer = kernels[0].axes[i];
      const Axis& inner = kernels[0].axes[j];
      const auto roles_differ = [&](const Kernel& kernel) { return kernel.axes[i].role != kernel.axes[j].role; };
      if (i == j || std::ranges::any_of(kernels, roles_differ) || outer.is_symbolic() || inner.is_symbolic()) continue;
      if (outer.role == Role::kOrdered || !always_together(nodes, outer, inner)) continue;
      const int64_t extent = outer.extent() * inner.extent();
      for (Kernel& kernel : kernels) {
        kernel = replace_axes(kernel, {j, i}, {extent},
                              [](std::span<const Node> joined) { return Nodes{joined[0], integer(0)}; });
      }
      return true;
    }
  }
  return false;
}

}  // namespace

Kernel with_axis_order(const Kernel& kernel, const std::vector<int>& order) {
  std::vector<Axis> kept(order.size());
  std::ranges::transform(order, kept.begin(), [&](int axis) { return kernel.axes[axis]; });
  return with_axes(kernel, kept, [&](const Nodes& counters) {
    Replacements replacements;
    for (const Axis& axis : kernel.axes) replacements.emplace_back(axis.counter, integer(0));
    for (size_t i = 0; i < kept.size(); ++i) replacements.emplace_back(kept[i].counter, counters[i]);
    return replacements;
  });
}

Kernel without_unit_axes(const Kernel& kernel) {
  std::vector<int> kept;
  for (int axis = 0; axis < std::ssize(kernel.axes); ++axis) {
    if (!is_constant(kernel.axes[axis].size, 1)) kept.push_back(axis);
  }
  return with_axis_order(kernel, kept);
}

Kernel split_axes(const Kernel& kernel) {
  Kernel result = without_unit_axes(kernel);
  while (split_one(result)) {
  }
  return result;
}

Pipeline join_axes(Pipeline pipeline) {
  while (pipeline.shared > 1 && join_one(pipeline.stages, 0, pipeline.shared, true)) --pipeline.shared;
  for (Kernel& stage : pipeline.stages) {
    while (join_one({&stage, 1}, pipeline.shared, static_cast<int>(stage.axes.size()), false)) {
    }
  }
  return pipeline;
}

Kernel tidy_axes(const Kernel& kernel) { return join_axes(split_axes(kernel)).stages[0]; }

}  // namespace gradine::internal
