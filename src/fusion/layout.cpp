#include "fusion/layout.h"

#include <algorithm>
#include <numeric>

#include "fusion/graph_ops.h"
#include "fusion/stored.h"
#include "ir/walk.h"
#include "kernel/contraction.h"
#include "symbolic/index.h"

namespace gradine::internal {
namespace {

/// Channels go last: where one factor spans several axes and the other just one, vectors run along that one.
void order_contraction(std::vector<int>& order, const Contraction& contraction, const Kernel& kernel) {
  constexpr int64_t kFewestChannels = 8;
  for (const int factor : {0, 1}) {
    const std::vector<int>& channels = contraction.own[factor];
    if (channels.size() != 1 || contraction.own[1 - factor].size() < 2) continue;
    if (kernel.axes[channels[0]].extent() < kFewestChannels) continue;
    std::ranges::stable_partition(order, [&](int axis) { return axis != channels[0]; });
  }
}

/// The smallest step that `index` takes along `axis`, through a division too; 0 if it takes none.
int64_t finest_step(const Node& index, const Axis& axis) {
  int64_t step = 0;
  for (const auto& [atom, coefficient] : Sum(index).terms) {
    if (depends_on(atom, axis.counter) && (step == 0 || std::abs(coefficient) < step)) step = std::abs(coefficient);
  }
  return step;
}

/// The order in which `read` finds the axes in memory; none unless it runs along them all.
std::vector<int> order_of(const Node& read, std::vector<int> order, const Kernel& kernel) {
  std::vector<int64_t> distances;
  for (const int axis : order) {
    distances.push_back(kernel.axes[axis].extent() == 1 ? INT64_MAX : finest_step(read[1], kernel.axes[axis]));
    if (distances.back() == 0) return {};
  }
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return distances[axis]; });
  return order;
}

}  // namespace

Layout choose_layout(const Shape& shape, const Kernel& kernel, const Nodes& values) {
  std::vector<int> row_major(shape.size());
  std::iota(row_major.begin(), row_major.end(), 0);
  Layout layout{shape, row_major};
  if (const auto contraction = find_contraction(kernel)) {
    order_contraction(layout.order, *contraction, kernel);
    return layout;
  }
  // Anything else follows its largest input, so that a layout lasts from one contraction to the next.
  Nodes roots = values;
  for (const Reduction& reduction : kernel.reductions) roots.push_back(reduction.value);
  int64_t largest = 0;
  for (const Node& read : find_all(roots, Op::kLoad)) {
    const std::vector<int> order = order_of(read, row_major, kernel);
    if (order.empty() || elements(read[0]) <= largest) continue;
    largest = elements(read[0]);
    layout.order = order;
  }
  return layout;
}

NodeMap<Node> permutations_before_joins(const Nodes& order) {
  NodeMap<Node> found;
  for (const Node& node : order) {
    if (node.is(Op::kReshape) && node[0].is(Op::kPermute) &&
        long_axes(node.shape()).size() < long_axes(node[0].shape()).size())
      found.emplace(without_reshapes(node[0][0]), node[0]);
  }
  return found;
}

Layout laid_out_for(const Node& permutation, const Layout& best) {
  const Shape& permuted = permutation[0].shape();
  const std::vector<int> theirs = long_axes(permuted);
  const std::vector<int> ours = long_axes(best.shape);
  const auto has_same_size = [&](int a, int b) { return permuted[a] == best.shape[b]; };
  if (best.order.empty() || !std::ranges::equal(theirs, ours, has_same_size)) return best;
  std::vector<int> wanted;
  for (const int64_t axis : permutation.as<Integers>()) {
    if (permuted[axis] != 1) wanted.push_back(ours[std::ranges::find(theirs, axis) - theirs.begin()]);
  }
  Layout layout = best;
  auto next = wanted.begin();
  int innermost = 0;
  for (int& axis : layout.order) {
    if (best.shape[axis] != 1) innermost = std::exchange(axis, *next++);
  }
  return innermost == wanted.back() ? layout : best;
}

}  // namespace gradine::internal
