#include "support/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <tuple>
#include <vector>

#include "support/environment.h"

namespace gradine::internal {
namespace {

/// Seeds the hash of every key. After a change of format the old entries are never found, and age out.
constexpr uint64_t kFormatVersion = 1;
constexpr int64_t kDefaultMaxBytes = int64_t{512} << 20;
constexpr int64_t kBlockBytes = 4096;
/// A hit renews an entry's time only this often, to spare most hits a write.
constexpr int64_t kRenewalSeconds = 3600;

/// An entry's file is its value followed by this. It covers the key too, so a file under another's name is a miss.
using Checksum = uint64_t;

struct Location {
  std::string shard;
  std::string path;
  uint64_t checksum_seed;
};

Location locate(const std::string& folder, std::string_view key) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(key.data(), key.size(), kFormatVersion);
  const std::string shard = fmt::format("{}/{:02x}", folder, hash.high64 % DiskCache::kShards);
  return {shard, fmt::format("{}/{:016x}{:016x}", shard, hash.high64, hash.low64), hash.low64};
}

Checksum checksum(const Location& location, std::string_view value) {
  return XXH3_64bits_withSeed(value.data(), value.size(), location.checksum_seed);
}

struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  int number;
};

void make_folders(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno != ENOENT) return;
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0700);
  }
  mkdir(path.c_str(), 0700);
}

int64_t bytes_on_disk(int64_t size) { return (size / kBlockBytes + 1) * kBlockBytes; }

/// Temporary files that a killed process left behind age out like entries.
void shrink(const std::string& shard, int64_t max_bytes) {
  DIR* listing = opendir(shard.c_str());
  if (listing == nullptr) return;
  std::vector<std::tuple<int64_t, int64_t, std::string>> files;
  int64_t total = 0;
  while (const dirent* entry = readdir(listing)) {
    struct stat status{};
    if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 || S_ISDIR(status.st_mode)) continue;
    files.emplace_back(status.st_mtime, bytes_on_disk(status.st_size), entry->d_name);
    total += bytes_on_disk(status.st_size);
  }
  if (total > max_bytes) std::ranges::sort(files);
  for (const auto& [time, bytes, name] : files) {
    if (total <= max_bytes) break;
    unlinkat(dirfd(listing), name.c_str(), 0);
    total -= bytes;
  }
  closedir(listing);
}

/// Writing past this limit raises a signal that ends the process.
bool within_file_size_limit(size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

std::optional<DiskCache> user_cache() {
  // The XDG specification has a relative path ignored.
  std::string base = environment_variable("XDG_CACHE_HOME");
  if (!base.starts_with('/')) {
    base = environment_variable("HOME");
    if (!base.starts_with('/')) return std::nullopt;
    base += "/.cache";
  }
  return DiskCache(base + "/gradine/kernels", kDefaultMaxBytes);
}

}  // namespace

std::optional<std::string> DiskCache::load(std::string_view key) const {
  const Location location = locate(folder_, key);
  const Descriptor file(open(location.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  // Entries hold machine code, so those of other users are not trusted.
  if (status.st_uid != geteuid() && status.st_uid != 0) return std::nullopt;
  if (std::cmp_less(status.st_size, sizeof(Checksum)) || status.st_size > shard_bytes_) return std::nullopt;

  std::string value(status.st_size, '\0');
  if (read(file.number, value.data(), value.size()) != status.st_size) return std::nullopt;
  Checksum stored = 0;
  std::memcpy(&stored, &value[value.size() - sizeof(stored)], sizeof(stored));
  value.resize(value.size() - sizeof(stored));
  if (stored != checksum(location, value)) return std::nullopt;

  if (status.st_mtime < std::time(nullptr) - kRenewalSeconds) futimens(file.number, nullptr);
  return value;
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  const Location location = locate(folder_, key);
  const Checksum sum = checksum(location, value);
  std::string contents(value);
  contents.append(reinterpret_cast<const char*>(&sum), sizeof(sum));
  const int64_t room_for_others = shard_bytes_ - bytes_on_disk(std::ssize(contents));
  if (room_for_others < 0 || !within_file_size_limit(contents.size())) return;

  make_folders(location.shard);
  shrink(location.shard, room_for_others);
  std::string temporary = location.path + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.number < 0) return;
  // No fsync: the checksum catches what a power cut tears.
  const bool written = write(file.number, contents.data(), contents.size()) == std::ssize(contents);
  if (!written || std::rename(temporary.c_str(), location.path.c_str()) != 0) unlink(temporary.c_str());
}

std::optional<std::string> cache_load(std::string_view key) {
  const std::optional<DiskCache> cache = user_cache();
  return cache ? cache->load(key) : std::nullopt;
}

void cache_store(std::string_view key, std::string_view value) {
  if (const std::optional<DiskCache> cache = user_cache()) cache->store(key, value);
}

}  // namespace gradine::internal
