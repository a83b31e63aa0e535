#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <tuple>
#include <utility>

#include "gradine/hub.h"
#include "io/display.h"
#include "io/source.h"
#include "net/cache_files.h"
#include "net/download.h"
#include "net/http.h"
#include "net/sha256.h"
#include "support/fail_file.h"
#include "support/interrupt.h"
#include "support/words.h"

namespace gradine {
namespace internal {
namespace {

constexpr int64_t kMostCachedBytes = int64_t{32} << 30;
/// A program may still be about to open what was used so lately.
constexpr time_t kSparedSeconds = 24 * 3600;

std::string downloads_folder() { return cache_home() + "/gradine/downloads"; }

/// Visits `root` and all below it, each folder after its contents, and follows no link.
void walk(std::string root, const std::function<void(const FTSENT&)>& visit) {
  char* roots[] = {root.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> tree(fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, nullptr), fts_close);
  if (!tree) return;
  while (const FTSENT* entry = fts_read(tree.get())) {
    if (entry->fts_info != FTS_D && entry->fts_info != FTS_NS && entry->fts_info != FTS_ERR) visit(*entry);
  }
}

/// Removes the files and folders that were used longest ago, until the cache is within its bound.
void shrink_cache() {
  std::vector<std::tuple<time_t, int64_t, std::string>> items;
  time_t used = 0;
  int64_t size = 0, total = 0;
  walk(downloads_folder(), [&](const FTSENT& entry) {
    used = std::max({used, entry.fts_statp->st_mtime, entry.fts_info == FTS_F ? entry.fts_statp->st_atime : 0});
    size += entry.fts_statp->st_size;
    if (entry.fts_level != 1) return;
    total += size;
    items.emplace_back(std::exchange(used, 0), std::exchange(size, 0), entry.fts_path);
  });
  std::ranges::sort(items);
  for (const auto& [last_used, bytes, path] : items) {
    if (total <= kMostCachedBytes || last_used > time(nullptr) - kSparedSeconds) break;
    walk(path, [](const FTSENT& entry) { std::remove(entry.fts_path); });
    total -= bytes;
  }
}

/// The last part of the URL's path, fit to be a file's name.
std::string last_part(const std::string& url) {
  constexpr size_t kLongest = 100;
  std::string part = printable_url(url);
  part.erase(0, std::max(part.rfind('/') + 1, part.size() - std::min(part.size(), kLongest)));
  std::ranges::replace_if(part, [](unsigned char c) { return c >= 0x80 || (isalnum(c) == 0 && c != '.'); }, '-');
  return part;
}

bool is_own_path(const FetchOptions& options) { return options.name.find('/') != std::string::npos; }

std::string destination(const std::string& url, const FetchOptions& options) {
  if (is_own_path(options)) return options.name;
  std::string name = options.name;
  if (name.empty()) {
    Sha256 hash;
    hash.add(options.gunzip ? "gunzip " + url : url);
    name = fmt::format("{}-{}", hash.digest().substr(0, 24), last_part(url));
    if (options.gunzip && name.ends_with(".gz")) name.resize(name.size() - 3);
  } else if (options.gunzip) {
    name += ".gunzip";
  }
  if (!options.subdir.empty()) name = options.subdir + (options.subdir.ends_with('/') ? "" : "/") + name;
  if (!stays_inside(name)) fail<ValueError>("fetch: {} is not a name inside the cache", quoted(name));
  return downloads_folder() + "/" + name;
}

void unpack(const std::string& packed, GrowingFile& into, const std::string& name) {
  const Source source(map_file(packed), name);
  if (!source.view().starts_with("\x1F\x8B")) source.refuse_as_not("a gzip file");
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> input(gzopen(packed.c_str(), "rbe"), gzclose);
  if (!input) fail_file(packed, "open it");
  std::string chunk(size_t{1} << 20, '\0');
  for (int count = 0; (count = gzread(input.get(), chunk.data(), chunk.size())) > 0;) {
    check_interrupt();
    into.append({chunk.data(), static_cast<size_t>(count)});
  }
  int status = Z_OK;
  gzerror(input.get(), &status);
  if (status != Z_OK) source.refuse("its gzip stream is {}", status == Z_BUF_ERROR ? "cut short" : "corrupt");
}

void download_and_unpack(Download wanted, const std::string& path) {
  const std::string sha256 = std::exchange(wanted.sha256, {}), name = printable_url(wanted.request.url);
  const std::string packed = path + ".packed";
  download(wanted, packed);
  GrowingFile file(path + ".unpacking");
  file.clear();
  try {
    unpack(packed, file, name);
    if (!sha256.empty()) check_sha256(name, sha256_of_file(file.path()), sha256);
  } catch (...) {
    unlink(packed.c_str());
    unlink(file.path().c_str());
    throw;
  }
  unlink(packed.c_str());
  file.publish(path);
}

}  // namespace
}  // namespace internal

std::string fetch(const std::string& url, const FetchOptions& options) {
  using namespace internal;
  Download wanted{.request = {url}, .title = last_part(url), .sha256 = lower_case(options.sha256)};
  if (!wanted.sha256.empty() && !is_hash(wanted.sha256, 64))
    fail<ValueError>("fetch: sha256 must be 64 hexadecimal digits, and is {}", quoted(options.sha256));
  for (const auto& [name, value] : options.headers) wanted.request.headers[lower_case(name)] = value;

  const std::string path = destination(url, options);
  const auto is_ready = [&] {
    const auto is_packed = [&] { return Source::open(path).view().starts_with("\x1F\x8B"); };
    return options.allow_caching && is_file(path) && !(options.gunzip && is_own_path(options) && is_packed()) &&
           (wanted.sha256.empty() || sha256_of_file(path) == wanted.sha256);
  };
  if (is_ready()) {
    // The time of writing stays, since it tells whoever unpacked the file that it is still the same.
    const timespec used_now[] = {{0, UTIME_NOW}, {0, UTIME_OMIT}};
    if (!is_own_path(options)) utimensat(AT_FDCWD, path.c_str(), used_now, 0);
    return path;
  }
  const FileLock lock(path + ".lock", wanted.title);
  if (is_ready()) return path;
  options.gunzip ? download_and_unpack(wanted, path) : download(wanted, path);
  if (!is_own_path(options)) shrink_cache();
  return path;
}

}  // namespace gradine
