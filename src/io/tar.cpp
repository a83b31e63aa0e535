// A tar is a header of one block and then the data, for each member, and ends in a block of zeros.
#include <algorithm>
#include <charconv>
#include <map>

#include "io/archive.h"
#include "io/display.h"
#include "io/inflate.h"
#include "support/arithmetic.h"

namespace gradine::internal {
namespace {

constexpr int64_t kBlock = 512;
constexpr size_t kChecksumAt = 148;
constexpr size_t kChecksumBytes = 8;

std::string_view until_zero(std::string_view text) { return text.substr(0, text.find('\0')); }
bool is_end(std::string_view block) { return block.find_first_not_of('\0') == std::string::npos; }

std::optional<int64_t> parse_digits(std::string_view digits, int base) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (error != std::errc() || end != digits.data() + digits.size() || number < 0) return std::nullopt;
  return number;
}

/// Octal between spaces, or GNU's big-endian bytes after a first one of 0x80.
std::optional<int64_t> parse_number(std::string_view field) {
  if (!field.starts_with('\x80')) {
    field = until_zero(field);
    field.remove_prefix(std::min(field.size(), field.find_first_not_of(' ')));
    return field.empty() ? 0 : parse_digits(field.substr(0, field.find(' ')), 8);
  }
  int64_t number = 0;
  for (const unsigned char byte : field.substr(1)) {
    if (number > INT64_MAX >> 8) return std::nullopt;
    number = number << 8 | byte;
  }
  return number;
}

bool has_its_checksum(std::string_view header) {
  int64_t sum = ' ' * kChecksumBytes;
  for (const std::string_view part : {header.substr(0, kChecksumAt), header.substr(kChecksumAt + kChecksumBytes)}) {
    for (const unsigned char byte : part) sum += byte;
  }
  return parse_number(header.substr(kChecksumAt, kChecksumBytes)) == sum;
}

std::string name_in(std::string_view header) {
  const std::string name(until_zero(header.substr(0, 100)));
  const bool is_ustar = until_zero(header.substr(257, 6)) == "ustar";  // GNU keeps other things in the prefix's place
  const std::string prefix(is_ustar ? until_zero(header.substr(345, 155)) : "");
  return prefix.empty() ? name : prefix + "/" + name;
}

/// What did not fit into a member's header, and came before it.
struct Overrides {
  std::optional<std::string> name;
  std::optional<std::string> link;
  std::optional<int64_t> bytes;
  bool is_sparse = false;
};

/// Each of pax's records is "LENGTH KEY=VALUE\n".
void read_pax(const Source& source, std::string_view records, Overrides& overrides) {
  while (!records.empty() && records[0] != '\0') {
    const size_t space = records.find(' ');
    const size_t length = parse_digits(records.substr(0, space), 10).value_or(0);
    const size_t equals = records.substr(0, length).find('=');
    if (length > records.size() || equals == std::string::npos || records[length - 1] != '\n')
      source.refuse("it is corrupt: {} is not a record of pax", quoted(records));
    const std::string_view key = records.substr(space + 1, equals - space - 1);
    const std::string_view value = records.substr(equals + 1, length - equals - 2);
    if (key == "path") overrides.name = value;
    if (key == "linkpath") overrides.link = value;
    if (key == "size") overrides.bytes = parse_digits(value, 10).value_or(-1);
    if (key.starts_with("GNU.sparse")) overrides.is_sparse = true;
    records.remove_prefix(length);
  }
}

class TarReader {
 public:
  explicit TarReader(const Source& source) : source_(source), cursor_(source) {}

  Archive read() {
    while (true) {
      const std::string_view header = cursor_.take(kBlock, "the next header, or the archive's end,");
      if (is_end(header)) return std::move(archive_);
      if (!has_its_checksum(header))
        source_.refuse("it is corrupt: the header at byte {} has the wrong checksum", cursor_.offset() - kBlock);
      const int64_t bytes = parse_number(header.substr(124, 12)).value_or(-1);
      switch (header[156]) {
        case 'L': overrides_.name = until_zero(take_data(bytes, "a long name")); break;
        case 'K': overrides_.link = until_zero(take_data(bytes, "a long name")); break;
        case 'x': read_pax(source_, take_data(bytes, "a pax header"), overrides_); break;
        case 'g': take_data(bytes, "a pax header"); break;
        default: add_member(header, overrides_.bytes.value_or(bytes));
      }
    }
  }

 private:
  std::string_view take_data(int64_t bytes, std::string_view what) {
    const std::string_view data = cursor_.take(bytes, what);
    cursor_.take(round_up(bytes, kBlock) - bytes, what);
    return data;
  }

  void add_member(std::string_view header, int64_t bytes) {
    const Overrides overrides = std::exchange(overrides_, {});
    const char type = header[156];
    ArchiveMember member{overrides.name.value_or(name_in(header))};
    const std::string what = "member " + internal::quoted(member.name);
    if (type == 'S' || overrides.is_sparse) source_.refuse("{} is a sparse file, which is not supported", what);
    if (type == 'M') source_.refuse("{} continues another volume, which is not supported", what);
    if (type == '1') {
      const auto found = places_.find(overrides.link.value_or(std::string(until_zero(header.substr(157, 100)))));
      if (found == places_.end()) source_.refuse("{} is a hard link to no earlier member", what);
      const ArchiveMember& target = archive_[found->second];
      member = {member.name, target.bytes, target.open_start, target.original.value_or(found->second)};
    } else if (type < '2' || type > '6') {  // those are links, devices, folders and pipes, which have no data
      const int64_t offset = cursor_.offset();
      take_data(bytes, what);
      if ((type == '0' || type == '\0' || type == '7') && !member.name.ends_with('/'))
        member = {member.name, bytes, [=, source = source_](int64_t) { return source.part(offset, bytes, what); }};
    }
    places_[member.name] = archive_.size();
    archive_.push_back(std::move(member));
  }

  const Source& source_;
  Cursor cursor_;
  Overrides overrides_;
  Archive archive_;
  std::map<std::string, size_t> places_;
};

}  // namespace

bool is_tar(const Source& source) {
  return source.size() >= kBlock && has_its_checksum(source.view().substr(0, kBlock));
}

Archive list_tar(const Source& source) {
  const Source plain = is_gzip(source) ? gunzip(source) : source;
  if (plain.size() >= 2 * kBlock && is_end(plain.view())) return {};
  if (!is_tar(plain)) plain.refuse_as_not("a tar archive, plain or gzipped");
  return TarReader(plain).read();
}

}  // namespace gradine::internal
