#include "io/idx.h"

#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <span>
#include <string_view>
#include <system_error>

#include "support/fail.h"

namespace gradine::internal {
namespace {

/// A file that zlib unpacks if it is gzipped.
class Input {
 public:
  explicit Input(const std::string& path) : path_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) fail("{}: cannot be opened: {}", path_, std::generic_category().message(errno));
  }

  /// Gives fewer bytes than asked for only at the end of the file.
  size_t read(std::span<uint8_t> bytes) {
    const int count = gzread(file_.get(), bytes.data(), static_cast<unsigned>(bytes.size()));
    const int system_error = errno;
    int status = Z_OK;
    std::string_view cause = gzerror(file_.get(), &status);
    if (cause.starts_with(path_ + ": ")) cause.remove_prefix(path_.size() + 2);
    if (status == Z_ERRNO) fail("{}: cannot be read: {}", path_, std::generic_category().message(system_error));
    if (status == Z_BUF_ERROR) fail<ValueError>("{}: is truncated: the gzip stream ends early", path_);
    if (count < 0 || status != Z_OK) fail<ValueError>("{}: is a corrupt gzip file: {}", path_, cause);
    return static_cast<size_t>(count);
  }

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

std::string describe_other_format(std::span<const uint8_t> start) {
  std::string_view text(reinterpret_cast<const char*>(start.data()), start.size());
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  if (text.starts_with('<')) return "it looks like an HTML page, as a failed download leaves";
  if (text.starts_with("PK\x03\x04")) return "it is a zip archive, which must be unpacked first";
  if (text.starts_with("\x1F\x8B")) return "it was gzipped twice";
  return fmt::format("it starts with the bytes {:02x}", fmt::join(start.first(std::min<size_t>(4, start.size())), " "));
}

std::vector<int64_t> read_shape(Input& input, const std::string& path) {
  constexpr uint8_t kUnsignedByte = 0x08;
  uint8_t start[64] = {};
  const size_t count = input.read(std::span(start).first(4));
  if (count == 0) fail<ValueError>("{}: is empty", path);
  if (start[0] != 0 || start[1] != 0) {
    const size_t more = input.read(std::span(start).subspan(count));
    fail<ValueError>("{}: is not an IDX file: {}", path, describe_other_format(std::span(start).first(count + more)));
  }
  if (count < 4) fail<ValueError>("{}: is truncated: it ends inside its header", path);
  if (start[2] != kUnsignedByte) {
    fail<ValueError>("{}: is not an IDX file of unsigned bytes: its element type is {:#04x}", path, start[2]);
  }
  std::vector<int64_t> shape(start[3]);
  for (int64_t& size : shape) {
    uint8_t bytes[4];
    if (input.read(bytes) < 4) fail<ValueError>("{}: is truncated: it ends inside its header", path);
    for (const uint8_t byte : bytes) size = size << 8 | byte;
  }
  return shape;
}

size_t count_elements(const std::vector<int64_t>& shape, const std::string& path) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size != 0 && count > kMaxIdxElements / size) {
      fail<ValueError>("{}: its header claims {} elements, and the limit is {}", path, fmt::join(shape, " x "),
                       kMaxIdxElements);
    }
    count *= size;
  }
  return static_cast<size_t>(count);
}

}  // namespace

IdxArray read_idx(const std::string& path) {
  constexpr size_t kChunk = size_t{1} << 20;
  Input input(path);
  IdxArray array{read_shape(input, path), {}};
  const size_t total = count_elements(array.shape, path);
  for (size_t done = 0; done < total;) {
    array.elements.resize(std::min(total, done + kChunk));
    done += input.read(std::span(array.elements).subspan(done));
    if (done < array.elements.size()) {
      fail<ValueError>("{}: is truncated: it holds {} of the {} elements that its header claims", path, done, total);
    }
  }
  // Reading to the end is also what makes zlib check the checksum.
  if (uint8_t extra[1]; input.read(extra) != 0) {
    fail<ValueError>("{}: is corrupt: it holds more than the {} elements that its header claims", path, total);
  }
  return array;
}

}  // namespace gradine::internal
