#include "ir/sampling.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "ir/evaluate.h"
#include "ir/text.h"
#include "ir/walk.h"
#include "support/fail.h"

namespace gradine::internal {

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (int i = 0; i <= static_cast<int>(DType::kFloat64); ++i) dtypes.push_back(static_cast<DType>(i));
  return dtypes;
}

Node argument(int id, DType dtype, Bounds bounds) {
  return Node::make(Op::kArgument, dtype, {}, {}, Symbol{id, bounds});
}

bool same_value(Value a, Value b, DType dtype) {
  return a == b || (is_float(dtype) && std::isnan(a.real()) && std::isnan(b.real()));
}

std::ostream& operator<<(std::ostream& stream, const Node& node) {
  return stream << (node ? "\n" + to_text({&node, 1}) : "no node");
}

Value Sampler::value(DType dtype) {
  const uint64_t top_bit = uint64_t{1} << (8 * itemsize(dtype) - 1);
  switch (bits() % 5) {
    case 0: return decode(bits(), dtype);
    case 1: return decode((one_in(2) ? top_bit : 0) + between(-2, 2), dtype);
    case 2: return to_value(pick<double>({0.0, -0.0, 1, -1, 0.5, INFINITY, -INFINITY, NAN}), dtype);
    default: return to_value(between(-4, 12), dtype);
  }
}

Value Sampler::value_for(const Node& leaf) {
  const Bounds bounds = leaf.bounds();
  if (bounds == bounds_of(leaf.dtype())) return value(leaf.dtype());
  if (one_in(3)) return {one_in(2) ? bounds.min : bounds.max};
  return {between(bounds.min, bounds.max)};
}

Evaluator::Evaluator(const Node& root, const Nodes& inputs) : values_(inputs.size()) {
  NodeMap<size_t> slots;
  for (size_t i = 0; i < inputs.size(); ++i) slots[inputs[i]] = i;
  for (const Node& node : topological_order(root)) {
    if (!slots.emplace(node, values_.size()).second) continue;
    values_.push_back(node.is(Op::kConst) ? node.as<Value>() : Value{});
    if (node.is(Op::kConst)) continue;
    if (node.operands().empty()) fail("no value for {}", to_text({&node, 1}));
    steps_.push_back({node, slots[node], {}});
    for (const Node& operand : node.operands()) steps_.back().operands.push_back(slots.at(operand));
    operands_.resize(std::max(operands_.size(), node.operands().size()));
  }
  result_ = slots.at(root);
}

Value Evaluator::operator()(std::span<const Value> inputs) {
  std::ranges::copy(inputs, values_.begin());
  Value* const values = values_.data();
  Value* const operands = operands_.data();
  for (const Step& step : steps_) {
    const size_t count = step.operands.size();
    for (size_t i = 0; i < count; ++i) operands[i] = values[step.operands[i]];
    if (step.node.is(Op::kLoad)) {
      const uint64_t element = static_cast<uint64_t>(operands[0].bits) + static_cast<uint64_t>(operands[1].bits);
      values[step.slot] = operands[2].bits != 0 ? decode(element, step.node.dtype()) : operands[3];
    } else {
      values[step.slot] = evaluate(step.node, {operands, count});
    }
  }
  return values[result_];
}

Node Evaluator::misdescribed() const {
  for (const Step& step : steps_) {
    const int64_t value = values_[step.slot].bits;
    const Bounds bounds = step.node.bounds();
    const int64_t alignment = step.node.alignment();
    if (value < bounds.min || value > bounds.max || (alignment == 0 ? value : value % alignment) != 0) return step.node;
  }
  return {};
}

}  // namespace gradine::internal
