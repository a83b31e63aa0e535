// A file in the address space.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace gradine::internal {

class MappedFile {
 public:
  /// All of the file, for reading.
  explicit MappedFile(std::string path);
  /// Its first `bytes`, for writing too. The file is made or lengthened as needed. If it is long enough but may not be
  /// written, it is mapped for reading.
  MappedFile(std::string path, int64_t bytes);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const std::string& path() const { return path_; }
  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  bool is_writable() const { return is_writable_; }
  /// Takes these bytes out of the process's resident memory. They come back when they are next read.
  void evict(const std::byte* first, int64_t count) const;

  /// Whether any process has `path` mapped for reading in this way.
  static bool is_being_read(const std::string& path);

 private:
  void map(int descriptor);

  std::string path_;
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
  bool is_writable_ = false;
};

}  // namespace gradine::internal
