#include "cli/command.h"

namespace gradine::internal {

void add_inspect(Command) {}

}  // namespace gradine::internal
