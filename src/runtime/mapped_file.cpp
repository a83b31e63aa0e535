#include "runtime/mapped_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "support/arithmetic.h"
#include "support/fail_file.h"

namespace gradine::internal {
namespace {

class Descriptor {
 public:
  /// Without O_NONBLOCK, opening a pipe would wait for its other end.
  Descriptor(const std::string& path, int mode) : number_(open(path.c_str(), mode | O_CLOEXEC | O_NONBLOCK, 0666)) {}
  ~Descriptor() {
    if (is_open()) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

/// Gives its size.
int64_t check_regular(const Descriptor& file, const std::string& path) {
  struct stat status{};
  if (!file.is_open() || fstat(file.number(), &status) != 0) fail_file(path, "open it");
  if (S_ISDIR(status.st_mode)) fail_file(path, "open it", EISDIR);
  if (!S_ISREG(status.st_mode)) fail<ValueError>("{}: a pipe or a device cannot be mapped; copy it to a file", path);
  return status.st_size;
}

/// Even an empty file gets an address.
size_t length_to_map(int64_t bytes) { return static_cast<size_t>(std::max<int64_t>(bytes, 1)); }

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const Descriptor file(path_, O_RDONLY);
  bytes_ = check_regular(file, path_);
  map(file.number());
}

MappedFile::MappedFile(std::string path, int64_t bytes) : path_(std::move(path)), bytes_(bytes) {
  const Descriptor file(path_, O_RDWR | O_CREAT);
  if (const int refusal = errno; !file.is_open()) {
    const Descriptor readable(path_, O_RDONLY);
    if (!readable.is_open() || check_regular(readable, path_) < bytes) fail_file(path_, "write it", refusal);
    map(readable.number());
    return;
  }
  // A hole would be filled at the first write, where a full disk is a signal and not an error.
  check_regular(file, path_);
  if (const int error = bytes > 0 ? posix_fallocate(file.number(), 0, bytes) : 0)
    fail_file(path_, "make room in it", error);
  is_writable_ = true;
  map(file.number());
}

void MappedFile::map(int descriptor) {
  void* data =
      mmap(nullptr, length_to_map(bytes_), PROT_READ | (is_writable_ ? PROT_WRITE : 0), MAP_SHARED, descriptor, 0);
  if (data == MAP_FAILED) fail_file(path_, "map it");
  data_ = static_cast<std::byte*>(data);
  if (!is_writable_) flock(descriptor, LOCK_SH | LOCK_NB);  // which lasts as long as the mapping
}

MappedFile::~MappedFile() { munmap(data_, length_to_map(bytes_)); }

void MappedFile::evict(const std::byte* first, int64_t count) const {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t begin = round_up(first - data_, page);
  const int64_t end = (first - data_ + count) / page * page;
  if (begin < end) madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

bool MappedFile::is_being_read(const std::string& path) {
  const Descriptor file(path, O_RDONLY);
  return file.is_open() && flock(file.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace gradine::internal
