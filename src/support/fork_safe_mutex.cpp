#include "support/fork_safe_mutex.h"

#include <pthread.h>

#include <array>

namespace gradine::internal {
namespace {

constinit std::array<std::mutex, static_cast<size_t>(Lock::kNodes) + 1> mutexes;

void lock_all() {
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void unlock_all() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

}  // namespace

std::mutex& global_mutex(Lock lock) {
  [[maybe_unused]] static const int registered = pthread_atfork(lock_all, unlock_all, unlock_all);
  return mutexes[static_cast<size_t>(lock)];
}

}  // namespace gradine::internal
