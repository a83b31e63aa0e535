#include "io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <tuple>

#include "support/fail_file.h"

namespace gradine::internal {
namespace {

/// Where the links at the end of `path` lead. Nothing need be there.
std::string follow_links(const std::string& path) {
  constexpr int kMostLinks = 40;
  std::string place = path;
  for (int links = 0; links < kMostLinks; ++links) {
    char target[PATH_MAX];
    const ssize_t length = readlink(place.c_str(), target, sizeof target);
    if (length <= 0) return place;
    place = (target[0] == '/' ? "" : folder_of(place)) + std::string(target, length);
  }
  fail_file(path, "write it", ELOOP);
}

/// Offers `claim` names until it takes one. As a system call does, it gives a negative number and sets errno if not.
template <class Claim>
std::string claim_temporary_name(const std::string& path, const Claim& claim) {
  static std::atomic<uint64_t> counter = 0;
  while (true) {
    std::string name = fmt::format(".gradine-{}-{}.tmp", getpid(), counter++);
    if (claim(name.c_str()) >= 0) return name;
    if (errno != EEXIST) fail_file(path, "write it");
  }
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  try {
    create();
  } catch (...) {
    discard();
    throw;
  }
}

AtomicFile::~AtomicFile() { discard(); }

void AtomicFile::create() {
  if (path_.empty() || path_.find('\0') != std::string::npos) fail_file(path_, "write it", EINVAL);
  struct stat old{};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) fail_file(path_, "write it");
  if (replaces && S_ISDIR(old.st_mode)) fail_file(path_, "write it", EISDIR);
  if (replaces && !S_ISREG(old.st_mode)) fail_file(path_, "replace a pipe or a device", EINVAL);
  // Renaming would not ask, but a file is made read-only to keep it.
  if (replaces && faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0) fail_file(path_, "write it");

  const std::string place = follow_links(path_);
  const std::string folder = folder_of(place);
  name_ = place.substr(folder.size());
  folder_ = open((folder + ".").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder_ < 0) fail_file(path_, "write it");

  // A file with no name leaves nothing behind after a kill. It takes /proc to give it one.
  const mode_t mode = replaces ? 0600 : 0666;
  if (access("/proc/self/fd", X_OK) == 0) file_ = openat(folder_, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (file_ < 0) {
    temporary_ = claim_temporary_name(path_, [&](const char* name) {
      return file_ = openat(folder_, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    });
  }
  if (!replaces) return;
  // Only root may give a file away, and some file systems have neither owners nor permissions.
  if (fchown(file_, old.st_uid, old.st_gid) != 0) std::ignore = fchown(file_, static_cast<uid_t>(-1), old.st_gid);
  fchmod(file_, old.st_mode & 0777);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_file(path_, "write it");
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::flush() {
  if (fsync(file_) != 0 && errno != EINVAL) fail_file(path_, "write it");
}

void AtomicFile::commit() {
  flush();
  if (temporary_.empty()) {
    const std::string self = fmt::format("/proc/self/fd/{}", file_);
    temporary_ = claim_temporary_name(
        path_, [&](const char* name) { return linkat(AT_FDCWD, self.c_str(), folder_, name, AT_SYMLINK_FOLLOW); });
  }
  if (renameat(folder_, temporary_.c_str(), folder_, name_.c_str()) != 0) fail_file(path_, "replace it");
  temporary_.clear();
  // This makes the new name outlast a loss of power. If it fails, one of the two files is whole all the same.
  if (const int readable = openat(folder_, ".", O_RDONLY | O_CLOEXEC); readable >= 0) {
    fsync(readable);
    close(readable);
  }
  discard();
}

void AtomicFile::discard() {
  if (!temporary_.empty()) unlinkat(folder_, temporary_.c_str(), 0);
  if (file_ >= 0) close(std::exchange(file_, -1));
  if (folder_ >= 0) close(std::exchange(folder_, -1));
}

}  // namespace gradine::internal
