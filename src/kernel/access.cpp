#include "kernel/access.h"

#include <algorithm>

#include "ir/walk.h"
#include "symbolic/index.h"

namespace gradine::internal {

int64_t distance(const Node& access, const Axis& axis) {
  const std::optional<int64_t> stride = stride_along(access[1], axis.counter);
  if (!stride) return kIrregular;
  return *stride < 0 ? std::max(-*stride, kLongestPick + 1) : *stride;
}

Nodes accesses_of(std::span<const Node> roots) {
  Nodes nodes = topological_order(roots);
  std::erase_if(nodes,
                [](const Node& node) { return (!node.is(Op::kLoad) && !node.is(Op::kStore)) || !is_global(node[0]); });
  return nodes;
}

bool reads_in_step(const Kernel& kernel, const Node& buffer, const Node& write) {
  if (itemsize(buffer.dtype()) != itemsize(write.dtype()) || elements(buffer) != elements(write[0])) return false;
  const auto is_other_write = [&](const Node& other) { return other[0] == write[0] && other != write; };
  const auto is_in_term = [&](const Reduction& each) {
    return std::ranges::count(find_all(each.value, Op::kBuffer), buffer) != 0;
  };
  const auto is_elsewhere = [&](const Node& read) { return read[0] == buffer && read[1] != write[1]; };
  return std::ranges::none_of(kernel.stores, is_other_write) && std::ranges::none_of(kernel.reductions, is_in_term) &&
         std::ranges::none_of(find_all(kernel.roots(), Op::kLoad), is_elsewhere);
}

Node with_mask(const Node& root, const Node& mask) {
  return Transform([&](const Node& node, std::span<const Node> operands) {
    Nodes changed(operands.begin(), operands.end());
    if (node.is(Op::kStore)) changed[3] = both(changed[3], mask);
    if (node.is(Op::kLoad) && !changed[1].bounds().within(0, elements(node[0]) - 1))
      changed[2] = both(changed[2], mask);
    return node.with(changed);
  })(root);
}

std::vector<int> in_order_of(const Node& access, const Kernel& kernel) {
  std::vector<int> axes = kernel.axes_with(Role::kParallel);
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return distance(access, kernel.axes[axis]); });
  return axes;
}

int64_t footprint(const Node& expression, const Kernel& kernel) {
  int64_t points = 1;
  for (const Axis& axis : kernel.axes) points *= depends_on(expression, axis.counter) ? axis.extent() : 1;
  return points;
}

}  // namespace gradine::internal
