// Host memory, from a bounded pool: the first touch of fresh pages is far slower than any kernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gradine::internal {

constexpr int64_t kBufferAlignment = 64;

class Buffer {
 public:
  /// The contents are unspecified. Throws a MemoryError.
  explicit Buffer(int64_t bytes);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_;
  std::byte* data_ = nullptr;
};

}  // namespace gradine::internal
