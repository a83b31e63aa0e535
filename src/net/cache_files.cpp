#include "net/cache_files.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "net/http.h"
#include "support/environment.h"
#include "support/fail_file.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

std::string home_folder() {
  if (std::string home = environment_variable("HOME"); !home.empty()) return home;
  passwd entry{}, *found = nullptr;
  char text[4096];
  getpwuid_r(geteuid(), &entry, text, sizeof text, &found);
  if (found == nullptr) fail("there is no folder for downloads: set HOME or XDG_CACHE_HOME");
  return found->pw_dir;
}

mode_t kind_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_mode : 0;
}

int open_creating(const std::string& path, int flags) {
  make_parents(path);
  const int descriptor = open(path.c_str(), flags | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_file(path, "create it");
  return descriptor;
}

}  // namespace

std::string cache_home() {
  // The XDG specification has a relative path ignored.
  const std::string chosen = environment_variable("XDG_CACHE_HOME");
  return chosen.starts_with('/') ? chosen : home_folder() + "/.cache";
}

std::string expand_home(const std::string& path) {
  return path == "~" || path.starts_with("~/") ? home_folder() + path.substr(1) : path;
}

bool is_file(const std::string& path) { return S_ISREG(kind_of(path)); }

bool is_folder(const std::string& path) { return S_ISDIR(kind_of(path)); }

void make_parents(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    const std::string folder = path.substr(0, slash);
    if (!is_folder(folder) && mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) fail_file(folder, "create it");
  }
}

bool stays_inside(std::string_view path) {
  const std::string slashed = fmt::format("/{}/", path);
  for (const std::string_view fault : {std::string_view("\0", 1), {"//"}, {"/./"}, {"/../"}}) {
    if (slashed.find(fault) != std::string::npos) return false;
  }
  return true;
}

std::string read_note(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return {};
  char text[8192];
  const ssize_t count = read(descriptor, text, sizeof text);
  close(descriptor);
  return count > 0 ? std::string(trimmed({text, static_cast<size_t>(count)})) : std::string();
}

void write_note(const std::string& path, std::string_view text) {
  const std::string temporary = fmt::format("{}.{}.tmp", path, gettid());
  try {
    GrowingFile file(temporary);
    file.clear();
    file.append(text);
    file.publish(path);
  } catch (const FileError&) {
    unlink(temporary.c_str());
  }
}

GrowingFile::GrowingFile(std::string path)
    : path_(std::move(path)),
      descriptor_(open_creating(path_, O_WRONLY | O_APPEND)),
      size_(lseek(descriptor_, 0, SEEK_END)) {}

GrowingFile::~GrowingFile() {
  if (size_ == 0 && !published_) unlink(path_.c_str());
  close(descriptor_);
}

void GrowingFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_file(path_, "write it");
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void GrowingFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) fail_file(path_, "write it");
  size_ = 0;
}

void GrowingFile::publish(const std::string& path) {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_file(path_, "write it");
  if (std::rename(path_.c_str(), path.c_str()) != 0) fail_file(path, "write it");
  published_ = true;
}

FileLock::FileLock(std::string path, std::string_view what) : path_(std::move(path)) {
  constexpr double kPollSeconds = 0.05;
  constexpr int64_t kSilentPolls = 100;
  for (int64_t polls = 0; !try_lock(); ++polls) {
    if (polls == kSilentPolls) std::fputs(fmt::format("Waiting for another download of {}\n", what).c_str(), stderr);
    wait_seconds(kPollSeconds);
  }
}

bool FileLock::try_lock() {
  descriptor_ = open_creating(path_, O_RDWR);
  const int code = flock(descriptor_, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
  // Its last holder may have removed the file since it was opened.
  struct stat held{}, named{};
  if (code == 0 && fstat(descriptor_, &held) == 0 && stat(path_.c_str(), &named) == 0 && held.st_ino == named.st_ino)
    return true;
  // Some network file systems have no locks. The size and the hash are still checked there.
  if (code == ENOSYS || code == ENOLCK || code == EOPNOTSUPP) return true;
  close(descriptor_);
  if (code != 0 && code != EWOULDBLOCK && code != EINTR) fail_file(path_, "lock it", code);
  return false;
}

FileLock::~FileLock() {
  unlink(path_.c_str());
  // Closing alone would leave it locked for as long as a forked child lives.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

}  // namespace gradine::internal
