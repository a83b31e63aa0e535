#include "io/source.h"

#include <algorithm>

#include "gradine/share.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

constexpr std::string_view kDiskPrefix = "DISK:";
constexpr size_t kMostAxes = 64;
constexpr int64_t kMostElements = int64_t{1} << 56;

/// What tends to be found in place of weights.
std::string_view impostor(std::string_view bytes) {
  if (bytes.empty()) return "empty";
  if (bytes.starts_with("version https://git-lfs")) return "a Git LFS pointer; `git lfs pull` fetches the real file";
  std::string start = lower_case(bytes.substr(0, 512));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  for (const char* tag : {"<!doctype html", "<html", "<head", "<body", "<?xml"}) {
    if (start.starts_with(tag)) return "an HTML or XML page, probably the error of a failed download";
  }
  return {};
}

/// Another dtype of the same size.
DType twin_of(DType dtype) {
  switch (itemsize(dtype)) {
    case 1: return dtype == DType::kInt8 ? DType::kUInt8 : DType::kInt8;
    case 2: return dtype == DType::kInt16 ? DType::kUInt16 : DType::kInt16;
    case 4: return dtype == DType::kInt32 ? DType::kUInt32 : DType::kInt32;
    default: return dtype == DType::kInt64 ? DType::kUInt64 : DType::kInt64;
  }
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

Source::Source(Bytes memory, std::string name)
    : bytes_(from_blob(const_cast<std::byte*>(memory.data.data()), {memory.data.size()}, DType::kUInt8,
                       std::const_pointer_cast<void>(memory.keeper))),
      name_(std::move(name)),
      memory_(std::move(memory)),
      view_(reinterpret_cast<const char*>(memory_.data.data()), memory_.data.size()) {}

bool Source::is_in_file() const { return bytes_.device().starts_with(kDiskPrefix); }

std::string_view Source::view(int64_t offset, int64_t count, std::string_view what) const {
  if (offset < 0 || count < 0) refuse("{} has an impossible size or place", what);
  if (offset > size() || count > size() - offset)
    refuse("it is cut short: {} needs {} bytes at {}, and there are {} in all", what, count, offset, size());
  return view_.substr(offset, count);
}

Source Source::part(int64_t offset, int64_t count, std::string_view what) const {
  Source part = *this;
  part.view_ = view(offset, count, what);
  part.bytes_ = bytes_[Slice{offset, offset + count}];
  part.name_ = fmt::format("{}: {}", name_, what);
  return part;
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
  if (!is_in_file() || dtype == DType::kBool) return Tensor::from_bytes(std::as_bytes(std::span(data)), shape, dtype);
  // A bitcast in a file gives a tensor of its own. A view would share writes with its neighbours, and have its offset
  // compiled into kernels.
  return bytes_[Slice{offset, offset + std::ssize(data)}].bitcast(twin_of(dtype)).reshape(shape).bitcast(dtype);
}

void Source::refuse_as_not(std::string_view expected) const {
  const std::string_view instead = impostor(view_);
  if (instead.empty()) refuse("it is not {}", expected);
  refuse("it is not {}: it is {}", expected, instead);
}

}  // namespace gradine::internal
