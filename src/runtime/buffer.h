// Host memory, from a bounded pool: the first touch of fresh pages is far slower than any kernel.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace gradine::internal {

constexpr int64_t kBufferAlignment = 64;

class MappedFile;

class Buffer {
 public:
  /// The contents are unspecified. Throws a MemoryError.
  explicit Buffer(int64_t bytes);
  /// Memory that the program can also reach, and may change at any time. It lasts as long as `keeper`.
  Buffer(void* data, int64_t bytes, std::shared_ptr<void> keeper);
  /// Part of a file. It is shared if the file is mapped for writing, and otherwise cannot be written.
  Buffer(std::shared_ptr<const MappedFile> file, std::byte* first, int64_t bytes);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  /// Such a buffer belongs to one tensor: it is never reused, and no result is left in it.
  bool is_shared() const;
  /// Whether it is the pool's memory, which whoever holds the only reference may write over.
  bool is_owned() const { return !keeper_ && !file_; }
  std::shared_ptr<Buffer> copy() const;

  /// Equal versions mean equal contents, unless the buffer is shared. No two buffers have the same.
  uint64_t version() const { return version_; }
  /// Before the contents are written over, and again afterwards: another thread may have read them half done.
  void renew_version() { version_ = next_version(); }

 private:
  static uint64_t next_version();

  int64_t bytes_;
  std::atomic<uint64_t> version_ = next_version();
  std::byte* data_ = nullptr;
  std::shared_ptr<void> keeper_;
  std::shared_ptr<const MappedFile> file_;
};

/// Throws a MemoryError unless `bytes` could be allocated now. For code that aborts when it runs out, as LLVM does.
/// The pool gives up as much idle memory, and takes back what that code left in the heap before it next grows, so that
/// compiling and running do not add up to a higher peak than either.
void require_free_memory(int64_t bytes);

}  // namespace gradine::internal
