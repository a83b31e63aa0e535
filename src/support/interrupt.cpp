#include "support/interrupt.h"

#include <atomic>

#include "gradine/device.h"
#include "support/fork_safe_mutex.h"

namespace gradine {
namespace {

constinit std::atomic<void (*)()> interrupt_check = nullptr;

}  // namespace

void internal::check_interrupt() {
  if (Overwrite::on_this_thread()) return;
  if (const auto check = interrupt_check.load()) check();
}

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

}  // namespace gradine
