#include "cli/command.h"

namespace gradine::internal {

void add_train_bert(Command) {}

}  // namespace gradine::internal
