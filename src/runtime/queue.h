// A device with memory of its own, whose work is queued and done in order.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/block_pool.h"

namespace gradine::internal {

/// A place in a device's memory: a block from Queue::allocate, or on the host a pointer, and some bytes into it.
struct Address {
  void* block = nullptr;
  int64_t offset = 0;

  std::byte* on_host() const { return static_cast<std::byte*>(block) + offset; }
};

/// A compiled loop nest. It may be destroyed on any thread, with launches still queued.
class Program {
 public:
  virtual ~Program() = default;

  /// `buffers` and `arguments` go by the ids in the nest. An argument is in the low bytes of its word. With a queue,
  /// the caller holds its lock, and the work is only queued.
  virtual void launch(const Address* buffers, const uint64_t* arguments) const = 0;
};

struct Call {
  const Program* program;
  const Address* buffers;
  const uint64_t* arguments;
};

/// A run of launches that a plan makes again and again, with the same programs but perhaps other operands. It is
/// destroyed as a Program is, and before its programs.
class Replay {
 public:
  virtual ~Replay() = default;
  virtual void launch(std::span<const Call> calls);
};

/// The caller of any virtual function holds lock(). A failure of the driver is thrown, with the driver's message.
class Queue {
 public:
  Queue();
  virtual ~Queue() = default;

  using Guard = std::unique_lock<std::recursive_mutex>;
  /// Throws in a forked child, which drivers do not survive.
  Guard lock();
  /// A destructor must then leave the driver alone.
  bool is_inherited() const;

  /// A block of at least `bytes`, rounded up to 256, from a bounded pool. Throws a MemoryError.
  void* take(int64_t bytes);
  void give(void* block, int64_t bytes) noexcept;
  void outdate_pool();

  /// The most bytes that were ever taken at once.
  int64_t peak_bytes() const { return peak_bytes_; }

  /// Of a set of devices: theirs, or null for those that have none.
  virtual std::span<Queue* const> members() const { return {}; }
  /// Otherwise it only pretends, and reads give zeros.
  virtual bool holds_data() const { return true; }

  // Offsets are multiples of the target's alignment. These may also touch the bytes up to the next multiple of 4.

  /// `bytes` may change as soon as this returns.
  virtual void write(Address to, std::span<const std::byte> bytes) = 0;
  /// Waits for the queued work.
  virtual void read(std::span<std::byte> bytes, Address from) = 0;
  /// Between different blocks.
  virtual void copy(Address to, Address from, int64_t bytes) = 0;

  /// Starts whatever is queued, without waiting. A plan calls it after its last launch.
  virtual void flush() {}
  virtual void finish() = 0;
  /// The seconds, by the device's clock, that the launches which `work` makes take. It waits for them.
  virtual double time(const std::function<void()>& work) = 0;
  virtual std::unique_ptr<Replay> new_replay() { return std::make_unique<Replay>(); }

 protected:
  /// For a device that has no clock to offer.
  double time_by_host(const std::function<void()>& work);

 private:
  /// Null if there is not enough memory. `bytes` is a positive multiple of 256.
  virtual void* allocate(int64_t bytes) = 0;
  /// Queued work may still use the block.
  virtual void release(void* block) noexcept = 0;

  std::recursive_mutex mutex_;
  pid_t process_;
  BlockPool pool_;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace gradine::internal
