#include "ir/verify.h"

#include <algorithm>
#include <numeric>

#include "ir/walk.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

/// What is wrong, or null.
using Fault = const char*;

Fault check_elementwise(const Node& node) {
  const auto values = node.operands().subspan(node.is(Op::kWhere) ? 1 : 0);
  const DType dtype = values[0].dtype();
  if (node.is(Op::kWhere) && node[0].dtype() != DType::kBool) return "the condition is not a bool";
  if (!admits(info(node.op()).domain, dtype)) return "the op is not defined for its operands' dtype";
  if (std::ranges::any_of(values, [&](const Node& each) { return each.dtype() != dtype; })) return "mixed dtypes";
  for (const Node& operand : node.operands()) {
    if (!operand.shape().empty() && operand.shape() != node.shape()) return "an operand has another shape";
  }
  if (node.is(Op::kCast)) return nullptr;
  if (node.is(Op::kBitcast)) return itemsize(dtype) == itemsize(node.dtype()) ? nullptr : "the size changes";
  if (node.is(Op::kLinear) && node.as<Integers>().size() != values.size() + 1) return "wrong number of coefficients";
  return node.dtype() == (info(node.op()).compares ? DType::kBool : dtype) ? nullptr : "wrong result dtype";
}

Fault check_axis(const Node& node, size_t axis) {
  const Dim& from = node[0].shape()[axis];
  const Dim& to = node.shape()[axis];
  switch (node.op()) {
    case Op::kPermute: return to == node[0].shape()[node.as<Integers>()[axis]] ? nullptr : "not a permutation";
    case Op::kExpand: return from == to || from == 1 ? nullptr : "expands an axis that is not of size 1";
    case Op::kPad:
    case Op::kShrink: {
      const Dim& offset = node.as<Offsets>().offsets[axis];
      if (from.is_symbolic() || to.is_symbolic() || offset.is_symbolic()) return nullptr;
      const int64_t room = (to.value() - from.value()) * (node.is(Op::kPad) ? 1 : -1);
      return offset.value() >= 0 && offset.value() <= room ? nullptr : "the part is not within the whole";
    }
    case Op::kReduce: return to == (node.as<Combiner>().covers(axis) ? Dim(1) : from) ? nullptr : "wrong shape";
    case Op::kSlide:
    case Op::kUnslide:
      return from == to || axis == static_cast<size_t>(node.as<Window>().axis) ? nullptr : "wrong shape";
    default: return from == to ? nullptr : "wrong shape";
  }
}

bool is_permutation(Integers order, size_t rank) {
  Integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(order);
  return order == axes;
}

Fault check_reshaping(const Node& node) {
  if (node.dtype() != node[0].dtype()) return "the dtype changes";
  if (node.is(Op::kReshape))
    return max_numel(node.shape()) == max_numel(node[0].shape()) ? nullptr : "the size changes";
  if (node.shape().size() != node[0].shape().size()) return "the rank changes";
  if (node.is(Op::kPermute) && !is_permutation(node.as<Integers>(), node.shape().size())) return "not a permutation";
  const auto* part = std::get_if<Offsets>(&node.payload());
  if (part != nullptr && part->offsets.size() != node.shape().size()) return "there is not one offset for each axis";
  for (size_t axis = 0; axis < node.shape().size(); ++axis) {
    if (const Fault fault = check_axis(node, axis)) return fault;
  }
  return nullptr;
}

Fault check_indexing(const Node& node) {
  const auto indices = node.operands().subspan(node.is(Op::kGather) ? 1 : 2);
  const Shape& shape = node.is(Op::kGather) ? node.shape() : node[1].shape();
  if (indices.size() != node[0].shape().size()) return "there is not one index for each axis";
  for (const Node& index : indices) {
    if (index.dtype() != DType::kInt64 || index.shape() != shape) return "an index has the wrong dtype or shape";
  }
  return nullptr;
}

Fault check_access(const Node& node) {
  const Node& mask = mask_of(node);
  const Node& value = node[node.is(Op::kLoad) ? 3 : 2];
  if (!node[0].is(Op::kBuffer)) return "the first operand is not a buffer";
  if (node[1].dtype() != DType::kInt64 || !node[1].shape().empty()) return "the index is not an int64 scalar";
  if (mask.dtype() != DType::kBool) return "the mask is not a bool";
  return value.dtype() == node[0].dtype() ? nullptr : "the value's dtype is not the buffer's";
}

Fault check(const Node& node, Stage stage) {
  const OpInfo& op = info(node.op());
  if ((op.stages & stage) == 0) return "the op does not belong to this stage";
  const auto count = static_cast<int>(node.operands().size());
  if (op.arity >= 0 ? count != op.arity : count < (node.is(Op::kScatter) ? 2 : 1)) return "wrong number of operands";
  if (is_elementwise(node.op())) return check_elementwise(node);
  if (is_movement(node.op()) || node.is(Op::kReduce) || node.is(Op::kScan)) return check_reshaping(node);
  if (node.is(Op::kGather) || node.is(Op::kScatter)) return check_indexing(node);
  return node.is(Op::kLoad) || node.is(Op::kStore) ? check_access(node) : nullptr;
}

}  // namespace

bool admits(Domain domain, DType dtype) {
  switch (domain) {
    case Domain::kNumber: return dtype != DType::kBool;
    case Domain::kFloat: return is_float(dtype);
    case Domain::kInteger: return is_int(dtype);
    case Domain::kInt32: return dtype == DType::kInt32;
    case Domain::kBits: return !is_float(dtype);
    default: return true;
  }
}

void verify(std::span<const Node> roots, Stage stage) {
  for (const Node& node : topological_order(roots)) {
    const Fault fault = check(node, stage);
    if (fault == nullptr) continue;
    std::string operands;
    for (const Node& operand : node.operands()) {
      operands += fmt::format(" {}{}", name(operand.dtype()), to_string(operand.shape()));
    }
    fail("malformed {} {}{} of{}: {}", info(node.op()).name, name(node.dtype()), to_string(node.shape()), operands,
         fault);
  }
}

}  // namespace gradine::internal
