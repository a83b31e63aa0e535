// A process-wide mutex that a forked child finds unlocked, with the data that it guards in one piece.
#pragma once

#include <cstdint>
#include <mutex>

namespace gradine::internal {

/// A thread that holds one of these takes only later ones.
enum class Lock : uint8_t { kGraph, kPlans, kPrograms, kDevices, kMemory, kNodes };

std::mutex& global_mutex(Lock lock);

}  // namespace gradine::internal
