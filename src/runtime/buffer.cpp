#include "runtime/buffer.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <utility>
#include <vector>

#include "runtime/counters.h"
#include "runtime/mapped_file.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/fork_safe_mutex.h"

namespace gradine::internal {
namespace {

/// Below this, malloc keeps and reuses memory well enough.
constexpr int64_t kPooledBytes = 64 << 10;
constexpr int64_t kHugePage = 2 << 20;
constexpr size_t kPoolBlocks = 512;
/// Idle memory is bounded by this or by twice what is in use, whichever is more.
constexpr int64_t kPoolBytes = int64_t{512} << 20;

/// Eight sizes to each doubling, so that near sizes share blocks.
int64_t size_class(int64_t bytes) {
  return round_up(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 8);
}

/// glibc keeps what was freed in the middle of its heap until it is asked.
void trim_heap() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

class Pool {
 public:
  static Pool& instance() {
    static auto* const pool = new Pool;
    return *pool;
  }

  void* take(int64_t bytes) {
    const std::lock_guard lock(global_mutex(Lock::kMemory));
    const auto found =
        std::find_if(idle_.rbegin(), idle_.rend(), [&](const Block& block) { return block.bytes == bytes; });
    if (found != idle_.rend()) return remove(std::prev(found.base())).data;
    if (std::exchange(heap_has_slack_, false)) trim_heap();
    return map_or_trim(bytes);
  }

  bool make_room_for(int64_t bytes) {
    const std::lock_guard lock(global_mutex(Lock::kMemory));
    trim(std::max<int64_t>(idle_bytes_ - bytes, 0));
    heap_has_slack_ = true;
    void* data = map_or_trim(bytes);
    if (data != nullptr) munmap(data, bytes);
    return data != nullptr;
  }

  void give(void* data, int64_t bytes) {
    const std::lock_guard lock(global_mutex(Lock::kMemory));
    idle_.push_back({data, bytes});
    idle_bytes_ += bytes;
    trim(std::max(kPoolBytes, 2 * totals().memory));
  }

 private:
  struct Block {
    void* data;
    int64_t bytes;
  };

  Pool() { idle_.reserve(kPoolBlocks + 1); }

  static void* map(int64_t bytes) {
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return nullptr;
    if (bytes >= kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
    return data;
  }

  void* map_or_trim(int64_t bytes) {
    if (void* data = map(bytes)) return data;
    trim(0);
    return map(bytes);
  }

  Block remove(std::vector<Block>::iterator place) {
    const Block block = *place;
    idle_.erase(place);
    idle_bytes_ -= block.bytes;
    return block;
  }

  void trim(int64_t limit) {
    while (idle_bytes_ > limit || idle_.size() > kPoolBlocks) {
      const Block oldest = remove(idle_.begin());
      munmap(oldest.data, oldest.bytes);
    }
  }

  std::vector<Block> idle_;  // oldest first
  int64_t idle_bytes_ = 0;
  bool heap_has_slack_ = false;  // since the heap was last trimmed, room was made for something that uses malloc
};

}  // namespace

Buffer::Buffer(int64_t bytes) : bytes_(bytes) {
  data_ = static_cast<std::byte*>(
      bytes < kPooledBytes
          ? std::aligned_alloc(kBufferAlignment, round_up(std::max<int64_t>(bytes, 1), kBufferAlignment))
          : Pool::instance().take(size_class(bytes)));
  if (data_ == nullptr) {
    fail<MemoryError>("out of memory: cannot allocate {} bytes, with {} in use", bytes, totals().memory.load());
  }
  totals().memory += bytes;
}

Buffer::Buffer(void* data, int64_t bytes, std::shared_ptr<void> keeper)
    : bytes_(bytes),
      data_(static_cast<std::byte*>(data)),
      keeper_(keeper ? std::move(keeper) : std::make_shared<char>()) {}

Buffer::Buffer(std::shared_ptr<const MappedFile> file, std::byte* first, int64_t bytes)
    : bytes_(bytes), data_(first), file_(std::move(file)) {}

bool Buffer::is_shared() const { return keeper_ || (file_ && file_->is_writable()); }

uint64_t Buffer::next_version() {
  static std::atomic<uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

std::shared_ptr<Buffer> Buffer::copy() const {
  auto result = std::make_shared<Buffer>(bytes_);
  std::copy_n(data_, bytes_, result->data_);
  return result;
}

Buffer::~Buffer() {
  // Weights that were converted would otherwise count twice, for as long as any of their file is in use.
  if (file_) file_->evict(data_, bytes_);
  if (!is_owned()) return;
  if (bytes_ < kPooledBytes) {
    std::free(data_);
  } else {
    Pool::instance().give(data_, size_class(bytes_));
  }
  totals().memory -= bytes_;
}

void require_free_memory(int64_t bytes) {
  if (!Pool::instance().make_room_for(bytes)) {
    fail<MemoryError>("out of memory: {} bytes must be free, with {} in use", bytes, totals().memory.load());
  }
}

}  // namespace gradine::internal
