// Files in a cache that processes share. Errors are FileErrors that name the path.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gradine::internal {

/// $XDG_CACHE_HOME, or ~/.cache.
std::string cache_home();
/// With a leading "~" made the home folder.
std::string expand_home(const std::string& path);

// These follow links.
bool is_file(const std::string& path);
bool is_folder(const std::string& path);

/// Makes the folders that are to hold `path`.
void make_parents(const std::string& path);
/// Whether `path` stays inside the folder that it is relative to.
bool stays_inside(std::string_view path);

/// The start of a small file, without the space around it. Empty if it cannot be read.
std::string read_note(const std::string& path);
/// Readers see the old text or the new. A note only saves time, so a failure to write it is ignored.
void write_note(const std::string& path, std::string_view text);

/// A file that is added to at its end, and created if need be.
class GrowingFile {
 public:
  explicit GrowingFile(std::string path);
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  /// Removes the file if it is empty and has not been published.
  ~GrowingFile();

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  /// Renames it, once its bytes are on the disk.
  void publish(const std::string& path);

 private:
  std::string path_;
  int descriptor_;
  int64_t size_ = 0;
  bool published_ = false;
};

/// Excludes other threads and processes, huggingface_hub included. It ends if the process dies.
class FileLock {
 public:
  /// Waits until the lock is free, or Ctrl-C. After a while it says on stderr that it waits for `what`.
  FileLock(std::string path, std::string_view what);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  bool try_lock();

  std::string path_;
  int descriptor_ = -1;
};

}  // namespace gradine::internal
