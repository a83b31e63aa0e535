// The schedule that a kernel gets without a search.
#pragma once

#include "kernel/schedule.h"

namespace gradine::internal {

Schedule default_schedule(const Kernel& kernel, const Target& target);

/// For the kernel that combines partial results: it leaves none of its own.
Schedule finishing_schedule(const Kernel& kernel, const Target& target);

}  // namespace gradine::internal
