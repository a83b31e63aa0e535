#include "codegen/decompose.h"

#include "codegen/float_remainder.h"
#include "codegen/narrow_floats.h"
#include "codegen/series.h"
#include "codegen/transcendental.h"
#include "codegen/without_float64.h"
#include "ir/walk.h"

namespace gradine::internal {
namespace {

/// `operands` are float32 or float64.
Node expand(Op op, std::span<const Node> operands, const Target& target) {
  if (op == Op::kRem) return expand_float_remainder(operands[0], operands[1]);
  // Most GPUs that have float64 take 32 or 64 times as long over it.
  const bool may_widen = target.has_float64 && !target.groups;
  if (operands[0].dtype() == DType::kFloat64 || (computes_in_float64(op) && !may_widen)) {
    return expand_series(op, operands, target.has_fma);
  }
  return expand_transcendental(op, operands, target.has_fma);
}

}  // namespace

std::bitset<kOpCount> decomposable_ops() {
  std::bitset<kOpCount> ops;
  for (size_t op = 0; op < ops.size(); ++op) ops[op] = is_transcendental(static_cast<Op>(op));
  return ops;
}

Kernel decompose(const Kernel& kernel, const Target& target) {
  Transform expand_listed([&](const Node& node, std::span<const Node> operands) {
    const bool is_listed = target.decomposed[static_cast<size_t>(node.op())] && is_float(node.dtype());
    const bool is_double = node.dtype() == DType::kFloat64;
    if (!is_listed || (is_double && target.has_libm)) return node.with(operands);
    Nodes widened;
    for (const Node& operand : operands) widened.push_back(is_double ? operand : cast(operand, DType::kFloat32));
    return cast(expand(node.op(), widened, target), node.dtype());
  });
  const Kernel native = target.has_narrow_floats ? kernel : emulate_narrow_floats(kernel, target);
  return (target.has_float64 ? native : without_float64(native)).mapped(std::ref(expand_listed));
}

}  // namespace gradine::internal
