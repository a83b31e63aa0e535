// A cache of byte strings on disk, which threads and processes may share.
//
// An entry is one checksummed file, named by a 128-bit hash of its key and put in place by a rename. A cache that is
// missing, read-only, full or damaged only causes misses. A key must say everything that its value depends on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace gradine::internal {

class DiskCache {
 public:
  /// Entries are spread over this many folders, each with an equal part of the size bound, so that a store has only
  /// one small folder to weigh. The entries used longest ago go first, and one larger than a part is not kept.
  static constexpr int64_t kShards = 256;

  DiskCache(std::string folder, int64_t max_bytes) : folder_(std::move(folder)), shard_bytes_(max_bytes / kShards) {}

  std::optional<std::string> load(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::string folder_;
  int64_t shard_bytes_;
};

/// These use 512 MiB at most under $XDG_CACHE_HOME/gradine, by default ~/.cache/gradine.
std::optional<std::string> cache_load(std::string_view key);
void cache_store(std::string_view key, std::string_view value);

}  // namespace gradine::internal
