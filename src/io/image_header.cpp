// Walks a PNG's chunks or a JPEG's segments. stb_image checks no checksum, and makes up the end of a short file.
#include <zlib.h>

#include <utility>

#include "io/display.h"
#include "io/image.h"

namespace gradine::internal {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1A\n";
constexpr std::string_view kJpegSignature = "\xFF\xD8\xFF";
/// Each scan is a pass over all the pixels. Real files have about ten.
constexpr int kMostScans = 100;

int64_t number_of(std::string_view bytes, bool big_endian = true) {
  int64_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    number = number << 8 | static_cast<uint8_t>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  return number;
}

/// Damaged EXIF data is common, and viewers take it to mean upright.
int exif_orientation(std::string_view tiff) {
  constexpr int64_t kOrientationTag = 0x112, kEntryBytes = 12;
  const auto at = [&](int64_t offset, int64_t count) {
    return offset + count <= std::ssize(tiff) ? number_of(tiff.substr(offset, count), tiff.starts_with("MM")) : 0;
  };
  const int64_t directory = at(4, 4);
  for (int64_t index = 0; index < at(directory, 2); ++index) {
    const int64_t entry = directory + 2 + index * kEntryBytes, value = at(entry + 8, 2);
    if (at(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

ImageHeader read_png(const Source& source) {
  constexpr int64_t kColour = 2, kAlpha = 4, kHeaderBytes = 13;
  ImageHeader header{"PNG"};
  Cursor cursor(source, kPngSignature.size());
  for (std::string_view type; type != "IEND";) {
    const int64_t size = number_of(cursor.take(4, "a chunk"));
    const std::string_view chunk = cursor.take(4 + size, "a chunk"), data = chunk.substr(4);
    type = chunk.substr(0, 4);
    const int64_t checksum = number_of(cursor.take(4, "a chunk's checksum"));
    // A small first letter marks a chunk that the picture can do without.
    const bool is_needed = type[0] < 'a';
    const auto* bytes = reinterpret_cast<const Bytef*>(chunk.data());
    if (is_needed && std::cmp_not_equal(crc32_z(0, bytes, chunk.size()), checksum))
      source.refuse("it is corrupt: the checksum of its chunk {} is wrong", quoted(type));
    if (type == "CgBI") source.refuse("it is Apple's variant of PNG, which is not supported");

    if (header.channels == 0) {
      if (type != "IHDR" || size != kHeaderBytes) source.refuse("it is corrupt: it does not begin with a header");
      header.width = number_of(data.substr(0, 4));
      header.height = number_of(data.substr(4, 4));
      header.bits = data[8] == 16 ? 16 : 8;
      header.channels = ((data[9] & kColour) != 0 ? 3 : 1) + ((data[9] & kAlpha) != 0 ? 1 : 0);
    } else if (type == "tRNS") {
      header.channels += header.channels % 2;
    } else if (type == "eXIf") {
      header.orientation = exif_orientation(data);
    }
  }
  return header;
}

enum JpegMarker : uint8_t {
  kBaseline = 0xC0,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kLastFrameKind = 0xCF,
  kFirstRestart = 0xD0,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kScan = 0xDA,
  kExif = 0xE1,
};

/// Passes over compressed pixels, to the next marker that has a segment or ends the image.
uint8_t next_marker(const Source& source, Cursor& cursor) {
  while (true) {
    const size_t found = source.view().find('\xFF', cursor.offset());
    if (found >= source.view().size() - 1) source.refuse("it is cut short: the marker that ends a JPEG is missing");
    cursor.take(static_cast<int64_t>(found) + 1 - cursor.offset(), "a marker");
    const auto marker = static_cast<uint8_t>(source.view()[found + 1]);
    if (marker <= 1 || marker == 0xFF || (marker >= kFirstRestart && marker <= kStartOfImage)) continue;
    return cursor.next<uint8_t>("a marker");
  }
}

void read_frame(const Source& source, uint8_t marker, std::string_view data, ImageHeader& header) {
  if (marker > kProgressive)
    source.refuse("it is a lossless, hierarchical or arithmetic-coded JPEG, which is not supported");
  if (data.size() < 6 || header.channels != 0) source.refuse("it is corrupt: it must have one whole frame header");
  if (data[0] != 8) source.refuse("it is a {}-bit JPEG, and only 8 bits are supported", number_of(data.substr(0, 1)));
  header.height = number_of(data.substr(1, 2));
  header.width = number_of(data.substr(3, 2));
  header.channels = data[5] == 1 ? 1 : 3;
}

ImageHeader read_jpeg(const Source& source) {
  constexpr std::string_view kExifPrefix = "Exif\0\0"sv;
  ImageHeader header{"JPEG"};
  Cursor cursor(source);
  int scans = 0;
  bool has_tables = false;
  for (uint8_t marker = 0; (marker = next_marker(source, cursor)) != kEndOfImage;) {
    const std::string_view data = cursor.take(number_of(cursor.take(2, "a segment")) - 2, "a segment");
    if (marker == kHuffmanTables) {
      has_tables = true;
    } else if (marker >= kBaseline && marker <= kLastFrameKind) {
      read_frame(source, marker, data, header);
    } else if (marker == kExif && data.starts_with(kExifPrefix)) {
      header.orientation = exif_orientation(data.substr(kExifPrefix.size()));
    } else if (marker == kScan && ++scans > kMostScans) {
      source.refuse("it has more than {} scans", kMostScans);
    }
  }
  if (scans == 0 || header.channels == 0) source.refuse("it is corrupt: it holds no pixels");
  if (!has_tables) source.refuse("it has no Huffman tables, like a frame of Motion JPEG, which is not supported");
  return header;
}

[[noreturn]] void refuse_other_format(const Source& source) {
  struct Signature {
    size_t offset;
    std::string_view bytes, format;
  };
  constexpr Signature kOthers[] = {{0, "GIF8", "GIF"},     {8, "WEBP", "WebP"},       {0, "BM", "BMP"},
                                   {0, "II*\0"sv, "TIFF"}, {0, "MM\0*"sv, "TIFF"},    {4, "ftyphei", "HEIC"},
                                   {4, "ftypavi", "AVIF"}, {0, "\xFF\x0A", "JPEG XL"}};
  for (const auto& [offset, bytes, format] : kOthers) {
    if (source.view().size() > offset && source.view().substr(offset).starts_with(bytes))
      source.refuse("it is in the format {}, and only PNG and JPEG are supported", format);
  }
  source.refuse_as_not("a PNG or JPEG image");
}

}  // namespace

bool is_image(const Source& source) {
  return source.view().starts_with(kPngSignature) || source.view().starts_with(kJpegSignature);
}

ImageHeader read_image_header(const Source& source) {
  if (!is_image(source)) refuse_other_format(source);
  ImageHeader header = source.view().starts_with(kPngSignature) ? read_png(source) : read_jpeg(source);
  if (header.width == 0 || header.height == 0 || header.height > kMostPixels / header.width)
    source.refuse("it has {} x {} pixels, and must have from 1 to {}", header.width, header.height, kMostPixels);
  if (header.orientation > 4) std::swap(header.height, header.width);
  return header;
}

}  // namespace gradine::internal
