// The points at which work may be interrupted.
#pragma once

namespace gradine::internal {

/// Calls the function given to set_interrupt_check, which may throw, except during an Overwrite. No lock may be held.
void check_interrupt();

}  // namespace gradine::internal
