// A file that takes the place of another all at once, or not at all.
#pragma once

#include <string>
#include <string_view>

namespace gradine::internal {

/// Until `commit`, whatever is at the path is untouched, also after an error or a kill. Whoever has the old file open
/// or mapped keeps its contents. A symbolic link stays, and the file that it leads to is replaced. The new file gets
/// the old one's permissions. Every failure is a FileError that names the path.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  /// Discards what was not committed.
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  /// Waits until what was written is on the disk. Some file systems only then find that they are full.
  void flush();
  /// Flushes, and puts the file in its place. Nothing may be written afterwards.
  void commit();

 private:
  void create();
  void discard();

  std::string path_;
  std::string name_;       // in the folder, once links have been followed
  std::string temporary_;  // empty while the new file has no name
  int folder_ = -1;
  int file_ = -1;
};

/// All of `path` up to and with its last slash, which is nothing for a bare name.
inline std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace gradine::internal
