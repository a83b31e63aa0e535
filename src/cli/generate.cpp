#include "cli/command.h"

namespace gradine::internal {

void add_generate(Command) {}

}  // namespace gradine::internal
