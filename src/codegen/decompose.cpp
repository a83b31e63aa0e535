#include "codegen/decompose.h"

#include "codegen/narrow_floats.h"
#include "codegen/transcendental.h"
#include "ir/walk.h"

namespace gradine::internal {

std::bitset<kOpCount> decomposable_ops() {
  std::bitset<kOpCount> ops;
  for (size_t op = 0; op < ops.size(); ++op) ops[op] = is_transcendental(static_cast<Op>(op));
  return ops;
}

Kernel decompose(const Kernel& kernel, const Target& target) {
  Transform expand([&](const Node& node, std::span<const Node> operands) {
    if (!target.decomposed[static_cast<size_t>(node.op())] || node.dtype() == DType::kFloat64) {
      return node.with(operands);
    }
    Nodes singles;
    for (const Node& operand : operands) singles.push_back(cast(operand, DType::kFloat32));
    return cast(expand_transcendental(node.op(), singles, target.has_fma), node.dtype());
  });
  return (target.has_narrow_floats ? kernel : emulate_narrow_floats(kernel, target)).mapped(std::ref(expand));
}

}  // namespace gradine::internal
