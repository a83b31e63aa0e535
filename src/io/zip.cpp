// A zip ends in a directory, whose records point to a local header in front of each member's data.
//
// This does not use minizip, whose version 1.1 takes zip64's marker for the size itself, and so misreads any checkpoint
// of over 4 GB.
#include <algorithm>

#include "io/archive.h"
#include "io/display.h"
#include "io/inflate.h"

namespace gradine::internal {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kRecord = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr int kStored = 0;
constexpr int kDeflated = 8;

struct Directory {
  int64_t count;
  int64_t offset;
  int64_t bytes;
};

struct Record {
  std::string name;
  bool is_encrypted;
  int method;
  uint32_t checksum;
  int64_t packed_bytes;
  int64_t bytes;
  int64_t header;    // where the local header is
  int64_t data = 0;  // and where it ends

  std::string what() const { return "member " + internal::quoted(name); }
};

template <class Number>
Number number_at(std::string_view bytes, size_t offset) {
  Number number;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

std::string_view take_marked(const Source& source, Cursor& cursor, std::string_view mark, int64_t bytes,
                             std::string_view what) {
  const std::string_view taken = cursor.take(bytes, what);
  if (!taken.starts_with(mark)) source.refuse("it is corrupt: {} is not at byte {}", what, cursor.offset() - bytes);
  return taken;
}

/// A comment may follow the end's record, and may hold its mark. Failing an exact fit, the last mark will do.
int64_t find_end(const Source& source) {
  constexpr int64_t kEndBytes = 22;
  const std::string_view bytes = source.view();
  std::optional<int64_t> last;
  const int64_t latest = source.size() - kEndBytes;
  for (int64_t place = latest; place >= std::max<int64_t>(0, latest - UINT16_MAX); --place) {
    if (!bytes.substr(place).starts_with(kEnd)) continue;
    if (number_at<uint16_t>(bytes, place + 20) == latest - place) return place;
    last = last.value_or(place);
  }
  if (!last) source.refuse("it is cut short: the directory at the end of a zip archive is missing");
  return *last;
}

Directory find_directory(const Source& source) {
  constexpr int64_t kLocatorBytes = 20;
  const int64_t place = find_end(source);
  const std::string_view end = source.view().substr(place);
  const std::string_view locator = source.view().substr(std::max<int64_t>(0, place - kLocatorBytes));
  if (place < kLocatorBytes || !locator.starts_with(kEnd64Locator)) {
    if (number_at<uint32_t>(end, 4) != 0) source.refuse("it is a part of a split archive, which is not supported");
    return {number_at<uint16_t>(end, 10), number_at<uint32_t>(end, 16), number_at<uint32_t>(end, 12)};
  }
  if (number_at<uint32_t>(locator, 16) > 1) source.refuse("it is a part of a split archive, which is not supported");
  Cursor cursor(source, number_at<int64_t>(locator, 8));
  const std::string_view end64 = take_marked(source, cursor, kEnd64, 56, "zip64's end of the directory");
  return {number_at<int64_t>(end64, 32), number_at<int64_t>(end64, 48), number_at<int64_t>(end64, 40)};
}

/// zip64's extra field holds those of a record's numbers that have all bits set.
void widen(const Source& source, Record& record, std::string_view extras) {
  constexpr int kZip64Tag = 1;
  std::string_view wide;
  while (extras.size() >= 4) {
    const std::string_view field = extras.substr(4, number_at<uint16_t>(extras, 2));
    if (number_at<uint16_t>(extras, 0) == kZip64Tag) wide = field;
    extras.remove_prefix(4 + field.size());
  }
  for (int64_t* number : {&record.bytes, &record.packed_bytes, &record.header}) {
    if (*number != UINT32_MAX) continue;
    if (wide.size() < sizeof *number) source.refuse("{} lacks its zip64 sizes", record.what());
    *number = number_at<int64_t>(wide, 0);
    if (*number < 0) source.refuse("{} has an impossible size or place", record.what());
    wide.remove_prefix(sizeof *number);
  }
}

Record read_record(const Source& source, Cursor& directory) {
  const std::string_view fields = take_marked(source, directory, kRecord, 46, "a record of the directory");
  Record record{.name = std::string(directory.take(number_at<uint16_t>(fields, 28), "a member's name")),
                .is_encrypted = (number_at<uint16_t>(fields, 8) & 1) != 0,
                .method = number_at<uint16_t>(fields, 10),
                .checksum = number_at<uint32_t>(fields, 16),
                .packed_bytes = number_at<uint32_t>(fields, 20),
                .bytes = number_at<uint32_t>(fields, 24),
                .header = number_at<uint32_t>(fields, 42)};
  const std::string what = record.what();
  widen(source, record, directory.take(number_at<uint16_t>(fields, 30), what));
  directory.take(number_at<uint16_t>(fields, 32), what);  // a comment

  Cursor local(source, record.header);
  const std::string_view header = take_marked(source, local, kLocalHeader, 30, "the header of " + what);
  if (local.take(number_at<uint16_t>(header, 26), what) != record.name)
    source.refuse("it is corrupt: {} has another name in its own header", what);
  local.take(number_at<uint16_t>(header, 28), what);  // extra fields
  record.data = local.offset();
  local.take(record.packed_bytes, what);
  if (record.method == kStored && !record.is_encrypted && record.bytes != record.packed_bytes)
    source.refuse("it is corrupt: {} is not compressed, and yet has two sizes", what);
  return record;
}

/// A bomb claims a vast size, or has many members unpack the same data.
void refuse_bomb(const Source& source, std::vector<Record> records) {
  std::ranges::sort(records, {}, &Record::header);
  int64_t end = 0;
  uint64_t unpacked = 0;
  for (const Record& record : records) {
    if (record.header < end) source.refuse("{} overlaps another", record.what());
    end = record.data + record.packed_bytes;
    check_unpacked_size(source, unpacked += record.bytes);
  }
}

Source open_member(const Source& source, const Record& record, int64_t wanted) {
  Source packed = source.part(record.data, record.packed_bytes, record.what());
  if (record.is_encrypted) packed.refuse("it is encrypted, which is not supported");
  if (record.method == kStored) return packed;
  if (record.method != kDeflated)
    packed.refuse("it is compressed by method {}, and only deflate (8) is supported", record.method);
  return wanted < record.bytes ? inflate_start(packed, wanted) : inflate_checked(packed, record.bytes, record.checksum);
}

}  // namespace

bool is_zip(const Source& source) { return source.view().starts_with(kLocalHeader) || source.view().starts_with(kEnd); }

Archive list_zip(const Source& source) {
  if (!is_zip(source)) source.refuse_as_not("a zip archive");
  const Directory directory = find_directory(source);
  source.view(directory.offset, directory.bytes, "the directory");
  std::vector<Record> records;
  for (Cursor cursor(source, directory.offset); cursor.offset() < directory.offset + directory.bytes;)
    records.push_back(read_record(source, cursor));
  // Without zip64, the count wraps.
  if (static_cast<uint16_t>(records.size()) != static_cast<uint16_t>(directory.count))
    source.refuse("it is corrupt: its directory has {} members, and claims {}", records.size(), directory.count);
  refuse_bomb(source, records);
  Archive archive;
  for (const Record& record : records)
    archive.push_back({record.name, record.bytes, [=](int64_t wanted) { return open_member(source, record, wanted); }});
  return archive;
}

}  // namespace gradine::internal
