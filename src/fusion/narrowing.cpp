#include "fusion/narrowing.h"

#include <algorithm>

#include "fusion/graph_ops.h"
#include "ir/walk.h"

namespace gradine::internal {
namespace {

/// `slice` is of `reduction`, or of a reshape of it. Nothing unless that only adds and drops axes of size one.
Node narrowed(const Node& slice, const Node& reduction) {
  const std::vector<int> outer = long_axes(slice[0].shape());
  const std::vector<int> inner = long_axes(reduction.shape());
  if (outer.size() != inner.size()) return {};
  Shape terms = reduction[0].shape();
  Shape results = reduction.shape();
  Offsets part{Shape(terms.size(), 0)};
  for (size_t i = 0; i < outer.size(); ++i) {
    if (slice[0].shape()[outer[i]] != results[inner[i]]) return {};
    terms[inner[i]] = results[inner[i]] = slice.shape()[outer[i]];
    part.offsets[inner[i]] = slice.as<Offsets>().offsets[outer[i]];
  }
  const Node result = derive(Op::kReduce, derive(Op::kShrink, reduction[0], terms, part), results, reduction.payload());
  return results == slice.shape() ? result : derive(Op::kReshape, result, slice.shape());
}

}  // namespace

Nodes narrow_reductions(const Nodes& outputs) {
  const Nodes order = topological_order(outputs);
  if (std::ranges::count(order, Op::kShrink, &Node::op) == 0) return outputs;
  NodeMap<int> uses;
  for (const Node& output : outputs) ++uses[output];
  for (const Node& node : order) {
    for (const Node& operand : node.operands()) ++uses[operand];
  }
  const auto below_reshape = [](const Node& node) { return node.is(Op::kReshape) ? node[0] : node; };
  Transform transform([&](const Node& node, std::span<const Node> operands) {
    Node rebuilt = node.with(operands);
    if (!node.is(Op::kShrink) || uses[node[0]] != 1 || uses[below_reshape(node[0])] != 1) return rebuilt;
    const Node source = below_reshape(rebuilt[0]);
    const Node result = source.is(Op::kReduce) ? narrowed(rebuilt, source) : Node();
    return result ? result : rebuilt;
  });
  Nodes results(outputs.size());
  std::ranges::transform(outputs, results.begin(), std::ref(transform));
  return results;
}

}  // namespace gradine::internal
