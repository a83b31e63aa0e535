#include "io/inflate.h"

#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <tuple>

namespace gradine::internal {
namespace {

enum class Wrapper : uint8_t { kNone, kGzip };

/// Bytes that grow by realloc, which moves large blocks without copying them.
class Output {
 public:
  int64_t size() const { return size_; }

  /// Lets the stream write on from the end, though never past `most`.
  void offer(z_stream& stream, int64_t most, const Source& packed) {
    constexpr int64_t kLeast = 1 << 12;
    if (size_ == capacity_) {
      capacity_ = std::min(most, std::max(kLeast, 2 * capacity_));
      void* larger = std::realloc(data_.get(), capacity_);
      if (larger == nullptr) fail<MemoryError>("{}: out of memory after unpacking {} bytes", packed.name(), size_);
      std::ignore = data_.release();
      data_.reset(static_cast<Bytef*>(larger));
    }
    stream.next_out = data_.get() + size_;
    stream.avail_out = static_cast<uInt>(std::min<int64_t>(capacity_ - size_, UINT32_MAX));
  }

  void accept(const z_stream& stream) { size_ = stream.next_out - data_.get(); }

  Bytes finish() { return {std::as_bytes(std::span(data_.get(), size_)), std::move(data_)}; }

 private:
  std::unique_ptr<Bytef, decltype(&std::free)> data_{nullptr, std::free};
  int64_t size_ = 0;
  int64_t capacity_ = 0;
};

/// It stops early once it has `enough` bytes.
Source unpack(const Source& packed, Wrapper wrapper, int64_t enough) {
  z_stream stream{};
  if (inflateInit2(&stream, wrapper == Wrapper::kGzip ? 16 + MAX_WBITS : -MAX_WBITS) != Z_OK)
    fail<MemoryError>("{}: out of memory for unpacking it", packed.name());
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ending(&stream, inflateEnd);
  std::string_view input = packed.view();
  Output output;
  while (true) {
    const auto offered = static_cast<uInt>(std::min<size_t>(input.size(), UINT32_MAX));
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    stream.avail_in = offered;
    output.offer(stream, enough, packed);
    const int status = inflate(&stream, Z_NO_FLUSH);
    output.accept(stream);
    input.remove_prefix(offered - stream.avail_in);
    if (output.size() == enough) return {output.finish(), packed.name()};
    if (status == Z_BUF_ERROR) packed.refuse("it is cut short: its compressed data ends early");
    if (status != Z_OK && status != Z_STREAM_END)
      packed.refuse("its compressed data is corrupt: {}", stream.msg != nullptr ? stream.msg : zError(status));
    if (status == Z_OK) continue;
    // A gzip file may be several, one after another.
    if (wrapper == Wrapper::kNone || !input.starts_with("\x1F\x8B")) return {output.finish(), packed.name()};
    inflateReset(&stream);
  }
}

int64_t most_unpacked(const Source& archive) { return (int64_t{4} << 30) + 100 * archive.size(); }

}  // namespace

void check_unpacked_size(const Source& archive, uint64_t bytes) {
  if (std::cmp_greater(bytes, most_unpacked(archive)))
    archive.refuse("it unpacks to more than the {} bytes that are the limit for its size", most_unpacked(archive));
}

Source inflate_start(const Source& packed, int64_t bytes) { return unpack(packed, Wrapper::kNone, bytes); }

Source inflate_checked(const Source& packed, int64_t bytes, uint32_t checksum) {
  Source unpacked = inflate_start(packed, bytes + 1);
  if (unpacked.size() > bytes) packed.refuse("it unpacks to more than the {} bytes that the archive claims", bytes);
  if (unpacked.size() != bytes)
    packed.refuse("it unpacks to {} bytes, and the archive claims {}", unpacked.size(), bytes);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(unpacked.view().data()), bytes) != checksum)
    packed.refuse("it is corrupt: its checksum is wrong");
  return unpacked;
}

Source gunzip(const Source& packed) {
  Source unpacked = unpack(packed, Wrapper::kGzip, most_unpacked(packed) + 1);
  check_unpacked_size(packed, unpacked.size());
  return unpacked;
}

}  // namespace gradine::internal
