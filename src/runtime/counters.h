// The process's running totals, and the points at which work may be interrupted.
#pragma once

#include <atomic>
#include <cstdint>

namespace gradine::internal {

/// As gradine::Counters.
struct Totals {
  std::atomic<int64_t> kernels, compiled, flops, bytes, copies, memory, nanoseconds;
};

Totals& totals();

/// Calls the function given to set_interrupt_check, which may throw, except during an Overwrite. No lock may be held.
void check_interrupt();

}  // namespace gradine::internal
