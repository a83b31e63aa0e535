#include "kernel/varying_cost.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <utility>

#include "ir/evaluate.h"
#include "ir/walk.h"
#include "kernel/access.h"

namespace gradine::internal {

std::shared_ptr<const VaryingCost> VaryingCost::of(std::span<const Kernel> stages) {
  Nodes sizes;
  for (const Kernel& stage : stages) {
    for (const Axis& axis : stage.axes) {
      if (axis.is_symbolic()) sizes.push_back(axis.size);
    }
  }
  if (sizes.empty()) return nullptr;
  auto cost = std::make_shared<VaryingCost>();
  for (const Node& node : topological_order(sizes)) {
    Operation operation{node, {}};
    for (const Node& operand : node.operands()) operation.operands.push_back(cost->position_of(operand));
    cost->operations_.push_back(std::move(operation));
  }
  for (const Kernel& stage : stages) cost->add_flops(stage);
  cost->add_bytes(stages);
  return cost;
}

size_t VaryingCost::position_of(const Node& node) const {
  return std::ranges::find(operations_, node, &Operation::node) - operations_.begin();
}

void VaryingCost::add_term(const Cost& largest, std::span<const Axis> axes) {
  Term term{static_cast<double>(largest.flops), static_cast<double>(largest.bytes), {}};
  for (const Axis& axis : axes) {
    if (!axis.is_symbolic()) continue;
    term.flops /= static_cast<double>(axis.extent());
    term.bytes /= static_cast<double>(axis.extent());
    term.sizes.push_back(position_of(axis.size));
  }
  terms_.push_back(std::move(term));
}

void VaryingCost::add_flops(const Kernel& stage) {
  Kernel epilogue = stage;
  epilogue.reductions.clear();
  std::erase_if(epilogue.axes, [](const Axis& axis) { return axis.role == Role::kReduce; });
  const int64_t flops = estimate_cost(epilogue).flops;
  add_term({.flops = flops}, epilogue.axes);
  add_term({.flops = estimate_cost(stage).flops - flops}, stage.axes);
}

/// What is touched of a buffer grows as its widest access does.
void VaryingCost::add_bytes(std::span<const Kernel> stages) {
  struct Use {
    int64_t bytes = 0;
    int64_t widest = 0;
    std::vector<Axis> axes = {};
  };
  std::map<int, Use> uses;
  for (const Kernel& stage : stages) {
    for (const Node& access : accesses_of(stage.roots())) {
      Use& use = uses[id_of(access[0])];
      const int64_t bytes = footprint(access[1], stage) * itemsize(access[0].dtype());
      use.bytes = std::min(use.bytes + bytes, size_in_bytes(access[0]));
      if (bytes <= use.widest) continue;
      use.widest = bytes;
      use.axes = stage.axes;
      std::erase_if(use.axes, [&](const Axis& axis) { return !depends_on(access[1], axis.counter); });
    }
  }
  for (const auto& [id, use] : uses) add_term({.bytes = use.bytes}, use.axes);
}

Cost VaryingCost::at(const uint64_t* arguments) const {
  std::vector<Value> values;
  values.reserve(operations_.size());
  std::vector<Value> given;
  for (const auto& [node, operands] : operations_) {
    given.clear();
    for (const size_t operand : operands) given.push_back(values[operand]);
    if (node.is(Op::kArgument)) {
      values.push_back(decode(arguments[node.as<Symbol>().id], node.dtype()));
    } else {
      values.push_back(node.is(Op::kConst) ? node.as<Value>() : evaluate(node, given));
    }
  }
  Cost cost;
  for (const Term& term : terms_) {
    double points = 1;
    for (const size_t size : term.sizes) points *= static_cast<double>(std::max<int64_t>(values[size].bits, 0));
    cost.flops += std::llround(term.flops * points);
    cost.bytes += std::llround(term.bytes * points);
  }
  return cost;
}

double share_of_terms(const Kernel& kernel) {
  const Nodes gate = topological_order(kernel.gate);
  const auto is_unknown = [](const Node& node) { return node.is(Op::kArgument) || node.is(Op::kLoad); };
  if (is_true(kernel.gate) || std::ranges::any_of(gate, is_unknown)) return 1;
  constexpr int kSamples = 512;
  std::minstd_rand random;
  NodeMap<Value> values;
  std::vector<Value> given;
  int64_t open = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    for (const Node& node : gate) {
      given.clear();
      for (const Node& operand : node.operands()) given.push_back(values.at(operand));
      if (node.is(Op::kRange)) {
        values[node] = {static_cast<int64_t>(random()) % extent_of(node)};
      } else {
        values[node] = node.is(Op::kConst) ? node.as<Value>() : evaluate(node, given);
      }
    }
    open += values.at(kernel.gate).bits;
  }
  return static_cast<double>(open) / kSamples;
}

}  // namespace gradine::internal
