#include "cli/stop_signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "gradine/device.h"

namespace gradine::internal {
namespace {

constinit std::atomic<int> noted = 0;

void note_stop_signals(int flags) {
  struct sigaction action{};
  action.sa_handler = [](int signal) { noted = signal; };
  action.sa_flags = SA_RESETHAND | flags;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

}  // namespace

void defer_stop_signals() {
  set_interrupt_check(nullptr);
  note_stop_signals(SA_RESTART);
}

void interrupt_on_stop_signals() {
  set_interrupt_check([] {
    if (noted != 0) throw Stopped();
  });
  note_stop_signals(0);
}

int stop_signal() { return noted; }

void die_of(int signal) {
  static int cause = 0;
  cause = signal;
  // The recording ends with this thread's objects. This handler runs next, before any that would abort an MPI job.
  std::atexit([] {
    std::signal(cause, SIG_DFL);
    std::raise(cause);
  });
  constexpr int kKilledBySignal = 128;
  std::exit(kKilledBySignal + signal);
}

}  // namespace gradine::internal
