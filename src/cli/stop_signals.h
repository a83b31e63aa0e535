// SIGINT and SIGTERM, for a command that has something to write before it ends. The first is noted, and a second of
// the same kind ends the process at once.
#pragma once

#include <exception>

namespace gradine::internal {

struct Stopped : std::exception {};

/// From now on a signal only shows in stop_signal().
void defer_stop_signals();
/// From now on a signal ends a wait for input, and check_interrupt() throws Stopped.
void interrupt_on_stop_signals();

/// The signal that has come, or 0.
int stop_signal();

/// Writes what VIZ has recorded, and dies of the signal, which tells a shell's loop to stop too.
[[noreturn]] void die_of(int signal);

}  // namespace gradine::internal
