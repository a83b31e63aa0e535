#include "cli/command.h"

namespace gradine::internal {

void add_classify(Command) {}

}  // namespace gradine::internal
