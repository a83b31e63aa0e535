// Where threads that share a reduce axis leave their results.
#pragma once

#include "kernel/schedule.h"

namespace gradine::internal {

/// The place of one output's result from one `part`, over the kernel's parallel axes.
Node partial_index(const Kernel& kernel, const Schedule& schedule, const Node& part);

}  // namespace gradine::internal
