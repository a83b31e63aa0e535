// Which kernels run together, row by row.
#pragma once

#include "fusion/fuse.h"

namespace gradine::internal {

/// Each reduction along rows gathers the kernels before and after it that work on the same rows.
void form_pipelines(FusedGraph& graph, const Target& target);

}  // namespace gradine::internal
