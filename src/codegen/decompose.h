// Rewrites what a target lacks into what it has. The results have no branches and no tables, so they vectorise.
#pragma once

#include <bitset>

#include "kernel/kernel.h"
#include "kernel/target.h"

namespace gradine::internal {

/// The ops that a target may list in `decomposed`.
std::bitset<kOpCount> decomposable_ops();

/// Emulates the narrow floats unless the target has them (see narrow_floats.h), and expands each op in
/// `target.decomposed` (see transcendental.h). Ops on float64 are left to the target.
Kernel decompose(const Kernel& kernel, const Target& target);

}  // namespace gradine::internal
