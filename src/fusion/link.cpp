#include "fusion/link.h"

#include <algorithm>

#include "kernel/access.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

/// An index without its row's digits.
Node within_row(const Node& access, const RowKernel& stage) {
  RowDigits digits = row_digits(access, stage).value();  // NOLINT(bugprone-unchecked-optional-access): link's contract
  Node index = access[1];
  for (size_t i = 0; i < digits.size(); ++i)
    index = index - stage.kernel.axes[stage.row_axes[i]].counter * digits[i].stride;
  std::ranges::sort(digits, std::greater(), &RowDigit::stride);
  for (const auto& [stride, size] : digits) index = index / (stride * size.bounds().max) * stride + index % stride;
  return index;
}

Kernel with_rows_first(const Kernel& kernel, std::vector<int> order) {
  for (int axis = 0; axis < std::ssize(kernel.axes); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return with_axis_order(kernel, order);
}

}  // namespace

std::optional<RowDigits> row_digits(const Node& access, const RowKernel& stage) {
  RowDigits digits;
  for (const int position : stage.row_axes) {
    const Axis& axis = stage.kernel.axes[position];
    digits.push_back({Sum(access[1]).coefficient(axis.counter), axis.size});
    if (digits.back().stride <= 0) return std::nullopt;
  }
  return row_axes(access, stage.kernel, digits) == stage.row_axes ? std::optional(digits) : std::nullopt;
}

std::optional<std::vector<int>> row_axes(const Node& access, const Kernel& kernel, const RowDigits& digits) {
  if (!is_index(access[1]) || !access[1].bounds().within(0, elements(access[0]) - 1)) return std::nullopt;
  std::vector<int> positions;
  for (const auto& [stride, size] : digits) {
    const auto axis = std::ranges::find(kernel.axes, access[1] / stride % size.bounds().max, &Axis::counter);
    if (axis == kernel.axes.end() || axis->size != size || Sum(access[1]).coefficient(axis->counter) != stride)
      return std::nullopt;
    positions.push_back(static_cast<int>(axis - kernel.axes.begin()));
  }
  return positions;
}

std::vector<Kernel> cut_rows(std::vector<RowKernel>& stages, int64_t parts, FusedGraph& graph) {
  std::vector<Kernel> finishing;
  for (auto& [kernel, axes] : stages) {
    const int last = axes.back();
    const Axis whole = kernel.axes[last];
    const int64_t share = whole.extent() / parts;
    Kernel finish = kernel;
    const Node part = kernel.add_axis(integer(parts), Role::kParallel);
    axes.insert(axes.end() - 1, static_cast<int>(kernel.axes.size()) - 1);
    kernel.axes[last] = {range(last, share), integer(share), whole.role};
    Transform in_part = substitution({{whole.counter, part * share + kernel.axes[last].counter}});
    kernel = kernel.mapped(std::ref(in_part));
    if (whole.role != Role::kReduce) continue;

    Node index = part;
    for (const int axis : in_order_of(finish.stores[0], finish))
      index = index * finish.axes[axis].extent() + finish.axes[axis].counter;
    const Node result = accumulator(0, kernel.reductions[0].value.dtype());
    const Node results =
        graph.new_buffer(result.dtype(), kernel.points(Role::kParallel), is_steady(finish.stores[0][0]));
    kernel.stores = {store(results, index, result)};
    for (Axis& axis : finish.axes) axis.size = axis.role == Role::kReduce ? integer(1) : axis.size;
    finish.add_axis(integer(parts), Role::kReduce);
    finish.reductions[0].value = load(results, index);
    finishing.push_back(without_unit_axes(finish));
  }
  return finishing;
}

Pipeline link(const std::vector<RowKernel>& stages, const NodeSet& internal) {
  NodeMap<Node> scratch;
  std::vector<Kernel> linked;
  for (const RowKernel& stage : stages) {
    for (const Node& write : stage.kernel.stores) {
      if (!internal.contains(write[0]) || scratch.contains(write[0])) continue;
      int64_t row = elements(write[0]);
      for (const int axis : stage.row_axes) row /= stage.kernel.axes[axis].extent();
      scratch.emplace(write[0], buffer({static_cast<int>(scratch.size()), Space::kScratch}, write[0].dtype(), {row}));
    }
    Transform to_scratch([&](const Node& node, std::span<const Node> operands) {
      if ((!node.is(Op::kLoad) && !node.is(Op::kStore)) || !internal.contains(node[0])) return node.with(operands);
      Nodes changed(operands.begin(), operands.end());
      changed[1] = within_row(node.with(operands), stage);
      changed[0] = scratch.at(node[0]);
      return node.with(changed);
    });
    linked.push_back(with_rows_first(stage.kernel.mapped(std::ref(to_scratch)), stage.row_axes));
  }
  return {std::move(linked), static_cast<int>(stages[0].row_axes.size())};
}

}  // namespace gradine::internal
