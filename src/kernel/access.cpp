#include "kernel/access.h"

#include "ir/walk.h"
#include "symbolic/index.h"

namespace gradine::internal {

int64_t distance(const Node& access, const Axis& axis) {
  const std::optional<int64_t> stride = stride_along(access[1], axis.counter);
  if (!stride) return kIrregular;
  return *stride == -1 ? 2 : std::abs(*stride);
}

int64_t footprint(const Node& expression, const Kernel& kernel) {
  int64_t points = 1;
  for (const Axis& axis : kernel.axes) points *= depends_on(expression, axis.counter) ? axis.extent() : 1;
  return points;
}

}  // namespace gradine::internal
