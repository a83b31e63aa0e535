// What each elementwise op means, on single values. Constant folding and the interpreter both use it.
#pragma once

#include <cstddef>
#include <span>

#include "ir/node.h"

namespace gradine::internal {

/// As kCast.
Value convert(Value value, DType from, DType to);
Value to_value(Scalar scalar, DType dtype);

/// An element as it lies in memory, in the low bytes, and back.
uint64_t encode(Value value, DType dtype);
Value decode(uint64_t bits, DType dtype);

/// The elementwise op of `node`, applied to `operands`.
Value evaluate(const Node& node, std::span<const Value> operands);

/// The value that `combine` leaves every other unchanged with.
Value identity_of(Op combine, DType dtype);

}  // namespace gradine::internal
