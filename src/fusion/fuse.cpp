#include "fusion/fuse.h"

#include <algorithm>
#include <map>

#include "fusion/copies.h"
#include "fusion/elements.h"
#include "fusion/epilogues.h"
#include "fusion/gpu/few_buffers.h"
#include "fusion/gpu/images.h"
#include "fusion/gpu/narrow_factors.h"
#include "fusion/gpu/parallel.h"
#include "fusion/groups.h"
#include "fusion/hoist.h"
#include "fusion/layout.h"
#include "fusion/narrowing.h"
#include "fusion/pipelines.h"
#include "fusion/provenance.h"
#include "fusion/stored.h"
#include "fusion/winograd.h"
#include "gradine/context.h"
#include "ir/evaluate.h"
#include "kernel/closed_forms.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

Nodes add_axes(Kernel& kernel, const Shape& shape, Role role = Role::kParallel) {
  Nodes indices;
  for (const Dim& dim : shape) indices.push_back(kernel.add_axis(expression_of(dim), role));
  return indices;
}

/// A window's gradient is zero where no window reaches. Zeroing one factor there leaves a plain sum of products.
Node with_gate_in_factor(const Node& term, const Kernel& kernel) {
  if (!term.is(Op::kWhere) || term[0] != kernel.gate || !term[1].is(Op::kMul) || !is_constant(term[2], 0)) return term;
  const auto is_masked = [](const Node& factor) {
    return std::ranges::any_of(find_all(factor, Op::kLoad), [](const Node& read) { return !is_true(read[2]); });
  };
  const size_t slid = is_masked(term[1][0]) ? 0 : 1;
  if (!is_masked(term[1][slid])) return term;
  return elementwise(Op::kMul, {select(term[0], term[1][slid], term[2]), term[1][1 - slid]});
}

/// Whether `reduction` is the gradient of a window, in which most terms may be absent.
bool sums_over_taps(const Node& reduction) {
  const Node* below = &reduction[0];
  while (is_movement(below->op()) && !below->is(Op::kUnslide)) below = &(*below)[0];
  return below->is(Op::kUnslide) && reduction.as<Combiner>().op == Op::kAdd;
}

bool asks_for_row_major(const Node& node) {
  return node.is(Op::kContiguous) && std::holds_alternative<Value>(node.payload());
}

/// Operands first. All that a bucket of exchanges sends comes before any result of it or of a later one.
Nodes in_order_of_exchanges(const Nodes& outputs) {
  const Nodes order = topological_order(outputs);
  Nodes roots;
  std::ranges::copy_if(order, std::back_inserter(roots), [](const Node& node) { return node.is(Op::kExchange); });
  if (roots.empty()) return order;
  std::ranges::sort(roots, {},
                    [](const Node& node) { return std::pair(Exchange::of(node).bucket, Exchange::of(node).position); });
  for (Node& root : roots) root = Node(root[0]);
  roots.insert(roots.end(), outputs.begin(), outputs.end());
  return topological_order(roots);
}

class Fuser {
 public:
  Fuser(const Nodes& inputs, const Nodes& outputs, const Target& target) : is_for_gpu_(target.groups.has_value()) {
    for (const Node& input : inputs)
      homes_[input] = {graph_.new_buffer(input.dtype(), max_numel(input.shape()), is_steady(input)), {input.shape()}};
    for (const Node& output : outputs) outputs_.push_back(without_reshapes(output));
    row_major_.insert(outputs_.begin(), outputs_.end());
  }

  FusedGraph run() {
    const Nodes order = in_order_of_exchanges(outputs_);
    for (const Node& node : order) {
      if (node.is(Op::kScatter) || node.is(Op::kExchange)) row_major_.insert(without_reshapes(node[0]));
    }
    joins_ = permutations_before_joins(order);
    const std::vector<Group> groups = form_groups(order, choose_stored(order, outputs_));
    wanted_ = row_major_;
    for (const Group& group : groups) wanted_.insert(group.reads.begin(), group.reads.end());
    const Helper helper{[this](DType dtype, int64_t elements) { return graph_.new_buffer(dtype, elements); },
                        [this](const Kernel& kernel) { graph_.kernels.push_back({split_axes(kernel)}); }};
    for (const Group& group : groups) {
      FusedKernel fused = build_group(group);
      fused.pipeline = split_axes(with_closed_forms(std::move(fused.pipeline.stages[0]), helper));
      graph_.kernels.push_back(std::move(fused));
    }
    for (const Node& output : outputs_) graph_.outputs.push_back(id_of(homes_.at(output).buffer));
    return std::move(graph_);
  }

  const NodeMap<Home>& homes() const { return homes_; }

 private:
  const Home& settle(const Node& tensor, Layout layout) {
    return homes_[tensor] = {graph_.new_buffer(tensor.dtype(), max_numel(tensor.shape())), std::move(layout)};
  }

  FusedKernel build_group(const Group& group) {
    const Node& first = group.members[0];
    if (first.is(Op::kScan)) return build_scan(first);
    if (first.is(Op::kScatter)) return build_scatter(first);
    if (first.is(Op::kCheckIndex)) return build_check(first);
    if (first.is(Op::kExchange)) return build_exchange(first);

    const auto reduction = std::ranges::find(group.members, Op::kReduce, &Node::op);
    const Shape& shape = (reduction == group.members.end() ? first : *reduction).shape();
    Kernel kernel;
    const Nodes indices = add_axes(kernel, shape);
    ElementBuilder builder(homes_, kernel);
    const Nodes terms = reduction == group.members.end() ? Nodes{} : builder.term_indices(*reduction, indices);
    Nodes values;
    for (const Node& member : group.members) {
      if (member.is(Op::kReduce)) {
        values.push_back(accumulator(static_cast<int>(kernel.reductions.size()), member.dtype()));
        const Node term = builder.element(member[0], terms);
        const bool is_alone = std::ranges::count(group.members, Op::kReduce, &Node::op) == 1;
        if (is_alone && is_true(kernel.gate) && sums_over_taps(member) && term.is(Op::kWhere) &&
            is_constant(term[2], 0) && find_all(term[0], Op::kLoad).empty())
          kernel.gate = term[0];
        kernel.reductions.push_back({member.as<Combiner>().op, with_gate_in_factor(term, kernel)});
      } else {
        values.push_back(builder.element(member, reshape_indices(indices, shape, member.shape())));
      }
      builder.fix(member, values.back());
    }

    const Layout best =
        std::ranges::any_of(group.members, asks_for_row_major) ? Layout{shape} : choose_layout(shape, kernel, values);
    for (size_t i = 0; i < values.size(); ++i) {
      const Node& member = group.members[i];
      if (!wanted_.contains(member)) continue;
      const auto join = joins_.find(member);
      const Layout own = join == joins_.end() ? best : laid_out_for(join->second, best);
      const Home& home = settle(member, row_major_.contains(member) ? Layout{shape} : own);
      kernel.stores.push_back(store(home.buffer, home.layout.place(indices, shape), values[i]));
    }
    return {kernel};
  }

  FusedKernel build_scan(const Node& scan) {
    const auto& combiner = scan.as<Combiner>();
    const int axis = std::countr_zero(combiner.axes);
    Kernel kernel;
    Nodes indices = add_axes(kernel, scan.shape());
    kernel.axes[axis].role = Role::kOrdered;
    const Node value = ElementBuilder(homes_, kernel).element(scan[0], indices);
    const Home& home = settle(scan, {scan.shape()});
    const Node place = home.layout.place(indices, scan.shape());
    const Node started = less(integer(0), indices[axis]);
    indices[axis] = indices[axis] + -1;
    const Node before = load(home.buffer, home.layout.place(indices, scan.shape()), started,
                             constant(identity_of(combiner.op, scan.dtype()), scan.dtype()));
    kernel.stores = {store(home.buffer, place, elementwise(combiner.op, {simplify_root(before), value}))};
    return {kernel};
  }

  FusedKernel build_scatter(const Node& scatter) {
    const auto& combiner = scatter.as<Combiner>();
    Kernel kernel;
    const Nodes indices = add_axes(kernel, scatter[1].shape());
    ElementBuilder builder(homes_, kernel);
    Nodes places;
    for (size_t axis = 0; axis < scatter.shape().size(); ++axis) {
      places.push_back(ElementBuilder::clamped(builder.element(scatter[axis + 2], indices), scatter.shape()[axis]));
    }
    // Points that differ in an axis which is itself one of the indices cannot collide.
    for (Axis& axis : kernel.axes) {
      if (!combiner.unique && std::ranges::count(places, axis.counter) == 0) axis.role = Role::kOrdered;
    }
    Node value = builder.element(scatter[1], indices);
    const bool has_mask = scatter.operands().size() > places.size() + 2;  // only gpu/parallel.cpp gives it one
    const Node mask = has_mask ? builder.element(scatter.operands().back(), indices) : boolean(true);
    const Home& home = settle(scatter, {scatter.shape()});
    const Node place = home.layout.place(places, scatter.shape());
    const Node old = load(home.buffer, place, mask, constant(Value{}, scatter.dtype()));
    if (combiner.op != Op::kIdentity) value = elementwise(combiner.op, {old, value});
    kernel.stores = {store(home.buffer, place, value, mask)};
    return {.pipeline = kernel, .base = id_of(homes_.at(without_reshapes(scatter[0])).buffer)};
  }

  FusedKernel build_exchange(const Node& node) {
    ExchangeStep exchange{Exchange::of(node), node.dtype(), {}};
    for (const Dim& size : node.shape()) exchange.shape.push_back(size.value());
    const auto step = [&](const Node& from, const Node& to) {
      Kernel kernel;
      kernel.stores = {store(to, integer(0), constant(Value{}, node.dtype()))};
      return FusedKernel{.pipeline = kernel, .base = id_of(from), .exchange = exchange};
    };
    const Node under_way = graph_.new_buffer(node.dtype(), max_numel(node.shape()));
    graph_.kernels.push_back(step(homes_.at(without_reshapes(node[0])).buffer, under_way));
    exchange.waits = true;
    return step(under_way, settle(node, {node.shape()}).buffer);
  }

  FusedKernel build_check(const Node& check) {
    Kernel kernel;
    const Nodes indices = add_axes(kernel, check.shape(), is_for_gpu_ ? Role::kParallel : Role::kOrdered);
    ElementBuilder builder(homes_, kernel);
    const Node index = builder.element(check[0], indices);
    const Node size = builder.element(check[1], {});
    const Node wrapped =
        select(build(Op::kLess, {index, integer(0)}), build(Op::kAdd, {index, builder.element(check[2], {})}), index);
    const Node bad = elementwise(Op::kLessEqual, {bitcast(size, DType::kUInt64), bitcast(wrapped, DType::kUInt64)});
    const Home& home = settle(check, {check.shape()});
    const Node fault = graph_.new_buffer(DType::kInt64, 2);
    const Node missed = build(Op::kAdd, {size, integer(1)});
    kernel.stores = {store(home.buffer, home.layout.place(indices, check.shape()), wrapped)};
    if (!is_for_gpu_) {
      kernel.stores.insert(kernel.stores.end(),
                           {store(fault, integer(0), index, bad), store(fault, integer(1), missed, bad)});
      return {.pipeline = kernel, .fault = id_of(fault)};
    }
    // Workers would race for the fault, so a reduction finds it.
    graph_.kernels.push_back({split_axes(kernel)});
    for (Axis& axis : kernel.axes) axis.role = Role::kReduce;
    kernel.reductions = {{Op::kMax, select(bad, index, integer(INT64_MIN))}, {Op::kOr, bad}};
    const Node found = accumulator(1, DType::kBool);
    kernel.stores = {store(fault, integer(0), accumulator(0, DType::kInt64), found),
                     store(fault, integer(1), missed, found)};
    return {.pipeline = kernel, .fault = id_of(fault)};
  }

  bool is_for_gpu_;
  Nodes outputs_;
  NodeSet row_major_;
  NodeSet wanted_;  // by something outside its own group
  NodeMap<Node> joins_;
  NodeMap<Home> homes_;
  FusedGraph graph_;
};

}  // namespace

bool is_hoisted(const FusedKernel& fused) {
  return std::ranges::any_of(fused.pipeline.stages.back().stores,
                             [](const Node& write) { return is_steady(write[0]); });
}

std::vector<std::pair<size_t, size_t>> FusedGraph::order_of_exchanges() const {
  std::map<std::pair<int64_t, int64_t>, size_t> starts;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (const auto& step = kernels[i].exchange; step && !step->waits)
      starts[{step->how.bucket, step->how.position}] = i;
  }
  std::vector<std::pair<size_t, size_t>> pairs;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const auto& step = kernels[i].exchange;
    if (!step) continue;
    const auto after = starts.lower_bound({step->how.bucket, step->waits ? INT64_MAX : step->how.position});
    if (after != starts.begin()) pairs.emplace_back(std::prev(after)->second, i);
  }
  return pairs;
}

Node FusedGraph::new_buffer(DType dtype, int64_t elements, bool steady) {
  return buffers.emplace_back(buffer({static_cast<int>(buffers.size()), Space::kGlobal, steady}, dtype, {elements}));
}

FusedGraph fuse(const Nodes& inputs, const Nodes& outputs, const Target& target) {
  Nodes wanted = narrow_reductions(outputs);
  if (target.groups) wanted = without_long_chains(std::move(wanted), *target.groups);
  if (!target.matrix_units.empty()) wanted = with_late_widening(std::move(wanted));
  Fuser fuser(inputs, wanted, target);
  FusedGraph graph = fuser.run();
  hoist(graph);
  if (target.vector_bytes != 0) {
    skip_exact_copies(graph);
    if (settings().wino && !target.groups) use_winograd(graph, target);
    split_epilogues(graph);
    read_windows_in_place(graph, target);
    if (target.bindings.image_side != 0) use_images(graph, target.bindings.image_side);
    remove_unused(graph);
    limit_buffers(graph, target.bindings);
    if (!target.groups) form_pipelines(graph, target);
  }
  for (FusedKernel& fused : graph.kernels) fused.pipeline = join_axes(std::move(fused.pipeline));
  if (settings().viz != 0) add_provenance(graph, fuser.homes());
  return graph;
}

}  // namespace gradine::internal
