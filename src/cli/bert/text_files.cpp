#include "cli/bert/text_files.h"

#include <dirent.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>
#include <set>

#include "io/display.h"
#include "io/source.h"
#include "models/bert_files.h"
#include "support/fail_file.h"
#include "text/unicode.h"

namespace gradine::internal::bert {
namespace {

using namespace std::string_view_literals;
using Identity = std::pair<dev_t, ino_t>;

struct stat status_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) fail_file(path, "open it");
  return status;
}

std::set<std::string> visible_names(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) fail_file(folder, "list it");
  std::set<std::string> names;
  while (const dirent* entry = readdir(listing.get())) {
    if (entry->d_name[0] != '.') names.insert(entry->d_name);
  }
  return names;
}

void add_folder(const std::string& folder, std::set<Identity>& seen, std::vector<std::string>& paths) {
  for (const std::string& name : visible_names(folder)) {
    const std::string path = folder + (folder.ends_with('/') ? "" : "/") + name;
    const struct stat status = status_of(path);
    if (!seen.emplace(status.st_dev, status.st_ino).second) continue;
    if (S_ISDIR(status.st_mode) && !visible_names(path).contains(kBertCheckpointName)) add_folder(path, seen, paths);
    if (S_ISREG(status.st_mode) && status.st_size > 0) paths.push_back(path);
  }
}

/// With or without a byte order mark: in most texts, many characters have a high byte of zero.
bool is_utf16(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return true;
  bytes = bytes.substr(0, 512);
  size_t zeros[2] = {};
  for (size_t i = 0; i < bytes.size(); ++i) zeros[i % 2] += bytes[i] == 0 ? 1 : 0;
  return std::min(zeros[0], zeros[1]) == 0 && std::max(zeros[0], zeros[1]) > bytes.size() / 4;
}

void check_text(const Source& file) {
  const std::string_view bytes = file.view();
  if (bytes.empty()) file.refuse("it is empty");
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv))
    file.refuse("it is UTF-32, not UTF-8; `iconv -f UTF-32 -t UTF-8` converts it");
  if (is_utf16(bytes)) file.refuse("it is UTF-16, not UTF-8; `iconv -f UTF-16 -t UTF-8` converts it");
  if (bytes.starts_with("\x1F\x8B") || bytes.starts_with("PK\x03\x04"))
    file.refuse("it is compressed; unpack it first");
  if (const size_t zero = bytes.find('\0'); zero != std::string_view::npos)
    file.refuse("it is a binary file, not text: the byte at offset {} is zero", zero);
  if (const std::string_view valid = bytes.substr(0, valid_prefix(bytes)); valid.size() < bytes.size()) {
    file.refuse("line {} is not UTF-8, from {} on; `iconv -f ENCODING -t UTF-8` converts it",
                1 + std::max(std::ranges::count(valid, '\n'), std::ranges::count(valid, '\r')),
                quoted(bytes.substr(valid.size(), 12)));
  }
}

}  // namespace

TextFiles::TextFiles(const std::vector<std::string>& given) : name_(fmt::format("{}", fmt::join(given, ", "))) {
  for (const std::string& path : given) {
    const struct stat status = status_of(path);
    const size_t before = paths_.size();
    if (S_ISDIR(status.st_mode)) {
      std::set<Identity> seen{{status.st_dev, status.st_ino}};
      add_folder(path, seen, paths_);
    } else {
      paths_.push_back(path);
    }
    if (paths_.size() == before) fail<ValueError>("{}: the folder has no text in it", path);
  }
}

void read_text(const std::string& path, const std::function<void(std::string_view)>& take) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr size_t kPartBytes = 1 << 16;
  const Source file = Source::open(path);
  check_text(file);
  std::string_view rest = file.view();
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  while (!rest.empty()) {
    const std::string_view part = rest.substr(0, rest.find_first_of(" \t\r\n", kPartBytes));
    take(part);
    rest.remove_prefix(part.size());
  }
}

}  // namespace gradine::internal::bert
