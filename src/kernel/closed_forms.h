// Sums that need no loop.
#pragma once

#include <functional>

#include "kernel/kernel.h"

namespace gradine::internal {

/// Lets a closed form have a small kernel run before its own.
struct Helper {
  std::function<Node(DType, int64_t elements)> new_buffer;
  std::function<void(const Kernel&)> run_first;
};

/// Removes the reduce axes of a sum whose mask picks one term, which becomes a gated load, or a range of equal terms,
/// which becomes a product. These are what gathers and counts look like when written by hand.
///
/// A NaN or an infinity that a product with the mask would have turned into NaN still does so.
Kernel with_closed_forms(Kernel kernel, const Helper& helper);

}  // namespace gradine::internal
