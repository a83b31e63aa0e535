#include "runtime/queue.h"

#include <unistd.h>

#include <algorithm>

#include "gradine/context.h"
#include "runtime/trace.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/timing.h"

namespace gradine::internal {
namespace {

int64_t block_bytes(int64_t bytes) {
  constexpr int64_t kGrain = 256;
  return BlockPool::size_class(round_up(std::max<int64_t>(bytes, 1), kGrain));
}

}  // namespace

void Replay::launch(std::span<const Call> calls) {
  for (const auto& [program, buffers, arguments] : calls) program->launch(buffers, arguments);
}

Queue::Queue()
    : process_(getpid()),
      pool_([this](int64_t bytes) { return allocate(bytes); }, [this](void* block, int64_t) { release(block); }) {}

bool Queue::is_inherited() const { return getpid() != process_; }

Queue::Guard Queue::lock() {
  if (is_inherited())
    fail("this device was opened before a fork, and its driver works only in the parent: start a new process instead");
  return Guard(mutex_);
}

double Queue::time_by_host(const std::function<void()>& work) {
  finish();
  return seconds_taken([&] {
    work();
    finish();
  });
}

void* Queue::take(int64_t bytes) {
  const Guard guard = lock();
  const int64_t size = block_bytes(bytes);
  void* block = pool_.reuse(size);
  if (block == nullptr) block = pool_.allocate(size);
  if (block == nullptr)
    fail<MemoryError>("out of memory: the device cannot allocate {} bytes, with {} in use", bytes, used_bytes_);
  used_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  if (settings().viz != 0) trace_memory(this, used_bytes_);
  return block;
}

void Queue::outdate_pool() {
  const Guard guard = lock();
  pool_.outdate();
}

void Queue::give(void* block, int64_t bytes) noexcept {
  if (is_inherited()) return;
  const Guard guard(mutex_);
  used_bytes_ -= bytes;
  if (settings().viz != 0) trace_memory(this, used_bytes_);
  pool_.give(block, block_bytes(bytes), used_bytes_);
}

}  // namespace gradine::internal
