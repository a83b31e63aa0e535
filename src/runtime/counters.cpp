#include "runtime/counters.h"

#include "gradine/device.h"
#include "support/fork_safe_mutex.h"

namespace gradine {
namespace {

constinit internal::Totals all{};
constinit std::atomic<void (*)()> interrupt_check = nullptr;

}  // namespace

internal::Totals& internal::totals() { return all; }

void internal::check_interrupt() {
  if (Overwrite::on_this_thread()) return;
  if (const auto check = interrupt_check.load()) check();
}

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

Counters counters() {
  return {all.kernels,
          all.compiled,
          all.flops,
          all.bytes,
          all.copies,
          all.memory,
          static_cast<double>(all.nanoseconds) / 1e9};
}

void reset_counters() {
  for (auto* count : {&all.kernels, &all.compiled, &all.flops, &all.bytes, &all.copies, &all.nanoseconds}) *count = 0;
}

}  // namespace gradine
