// The float32 transcendental functions as straight-line code.
//
// Each is within 4 ULP for every argument, with or without FMA, and treats zeros, infinities and NaN as C does.
// kSin, kCos and kPow compute in float64.
#pragma once

#include <span>

#include "ir/node.h"

namespace gradine::internal {

bool is_transcendental(Op op);

/// `op` of float32 scalars.
Node expand_transcendental(Op op, std::span<const Node> operands, bool has_fma);

}  // namespace gradine::internal
