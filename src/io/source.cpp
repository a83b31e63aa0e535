#include "io/source.h"

#include <algorithm>
#include <cctype>

namespace gradine::internal {
namespace {

constexpr std::string_view kDiskPrefix = "DISK:";
constexpr size_t kMostAxes = 64;
constexpr int64_t kMostElements = int64_t{1} << 56;

/// What tends to be found in place of weights.
std::string_view impostor(std::string_view bytes) {
  if (bytes.empty()) return "empty";
  if (bytes.starts_with("version https://git-lfs")) return "a Git LFS pointer; `git lfs pull` fetches the real file";
  std::string start(bytes.substr(0, 512));
  std::ranges::transform(start, start.begin(), [](unsigned char letter) { return std::tolower(letter); });
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  for (const char* tag : {"<!doctype html", "<html", "<head", "<body", "<?xml"}) {
    if (start.starts_with(tag)) return "an HTML or XML page, probably the error of a failed download";
  }
  return {};
}

}  // namespace

Source::Source(const Tensor& bytes, std::string name)
    : bytes_(bytes.flatten().bitcast(DType::kUInt8)),
      name_(std::move(name)),
      memory_(bytes_of(bytes_)),
      view_(reinterpret_cast<const char*>(memory_.data.data()), memory_.data.size()) {
  if (!name_.empty()) return;
  const std::string device = bytes.device();
  name_ = device.starts_with(kDiskPrefix) ? device.substr(kDiskPrefix.size()) : "the tensor";
}

std::string_view Source::view(int64_t offset, int64_t count, std::string_view what) const {
  if (offset < 0 || count < 0) refuse("{} has an impossible size or place", what);
  if (offset > size() || count > size() - offset)
    refuse("it is cut short: {} needs {} bytes at {}, and there are {} in all", what, count, offset, size());
  return view_.substr(offset, count);
}

Source Source::part(int64_t offset, int64_t count, std::string_view what) const {
  view(offset, count, what);
  return {bytes_[Slice{offset, offset + count}], fmt::format("{}: {}", name_, what)};
}

int64_t Source::count_elements(const std::vector<int64_t>& sizes, std::string_view what) const {
  if (sizes.size() > kMostAxes) refuse("{} has {} axes, and the limit is {}", what, sizes.size(), kMostAxes);
  int64_t product = 1;
  for (const int64_t size : sizes) {
    if (size < 0 || size > kMostElements / product) refuse("{} has an impossible shape", what);
    product *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(sizes, 0) == 0 ? product : 0;
}

Tensor Source::tensor(int64_t offset, const std::vector<int64_t>& sizes, DType dtype, std::string_view what) const {
  const std::string_view data = view(offset, count_elements(sizes, what) * itemsize(dtype), what);
  const Shape shape(sizes.begin(), sizes.end());
  if (!bytes_.device().starts_with(kDiskPrefix))
    return Tensor::from_bytes(std::as_bytes(std::span(data)), shape, dtype);
  return bytes_[Slice{offset, offset + std::ssize(data)}].bitcast(dtype).reshape(shape);
}

void Source::refuse_as_not(std::string_view expected) const {
  const std::string_view instead = impostor(view_);
  if (instead.empty()) refuse("it is not {}", expected);
  refuse("it is not {}: it is {}", expected, instead);
}

std::string quoted(std::string_view text) {
  constexpr size_t kLongest = 120;
  std::string result = "'";
  for (const unsigned char letter : text.substr(0, kLongest))
    result +=
        letter >= ' ' && letter < 0x7F ? std::string(1, static_cast<char>(letter)) : fmt::format("\\x{:02x}", letter);
  return result + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace gradine::internal
