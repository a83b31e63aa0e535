#include "io/strided.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

namespace gradine::internal {
namespace {

/// An axis of a copy. The steps are in bytes.
struct Walk {
  int64_t size;
  int64_t from;
  int64_t to;
};

template <int kWidth>
void copy_plane(const char* from, char* to, Walk rows, Walk columns) {
  if (columns.from == kWidth) {
    for (int64_t row = 0; row < rows.size; ++row)
      std::memcpy(to + row * rows.to, from + row * rows.from, columns.size * kWidth);
    return;
  }
  // In a transpose, a tile keeps the lines of both sides in the cache.
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < rows.size; top += kTile) {
    for (int64_t left = 0; left < columns.size; left += kTile) {
      for (int64_t row = top; row < std::min(top + kTile, rows.size); ++row) {
        for (int64_t column = left; column < std::min(left + kTile, columns.size); ++column) {
          std::memcpy(to + row * rows.to + column * columns.to, from + row * rows.from + column * columns.from, kWidth);
        }
      }
    }
  }
}

template <int kWidth>
void copy_walks(const char* from, char* to, std::span<const Walk> walks) {
  if (walks.size() == 2) return copy_plane<kWidth>(from, to, walks[0], walks[1]);
  for (int64_t i = 0; i < walks[0].size; ++i)
    copy_walks<kWidth>(from + i * walks[0].from, to + i * walks[0].to, walks.subspan(1));
}

template <class Word>
void gather(const char* from, std::span<char> to, std::vector<Walk> walks, bool swaps_bytes) {
  constexpr int kWidth = sizeof(Word);
  while (walks.size() < 2) walks.insert(walks.begin(), {1, 0, 0});
  // The plane is that of the axis along which writes are consecutive, and the one along which reads are closest.
  std::iter_swap(std::ranges::min_element(walks.begin(), walks.end() - 1, {}, &Walk::from), walks.end() - 2);
  copy_walks<kWidth>(from, to.data(), walks);
  for (size_t i = 0; swaps_bytes && i < to.size(); i += kWidth) {
    Word word;
    std::memcpy(&word, &to[i], kWidth);
    word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * kWidth));
    std::memcpy(&to[i], &word, kWidth);
  }
}

/// The sizes, with 1 where an axis only repeats.
std::vector<int64_t> distinct_sizes(const Strided& array) {
  std::vector<int64_t> sizes = array.sizes;
  if (std::ranges::count(sizes, 0) != 0) return sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] = array.strides[axis] == 0 ? 1 : sizes[axis];
  return sizes;
}

Tensor load_distinct(const Strided& array, const Source& storage, std::string_view what) {
  const std::vector<int64_t> sizes = distinct_sizes(array);
  if (array.distinct_bytes() == 0) return storage.tensor(0, sizes, array.dtype, what);
  const int width = itemsize(array.dtype);
  std::vector<Walk> walks;
  int64_t bytes = width;
  for (size_t axis = sizes.size(); axis-- > 0; bytes *= sizes[axis]) {
    if (sizes[axis] > 1) walks.insert(walks.begin(), {sizes[axis], array.strides[axis] * width, bytes});
  }
  const bool swaps_bytes = array.is_big_endian && width > 1;
  if (!swaps_bytes && std::ranges::all_of(walks, [](const Walk& walk) { return walk.from == walk.to; }))
    return storage.tensor(array.offset * width, sizes, array.dtype, what);

  const auto memory = std::make_unique_for_overwrite<char[]>(bytes);
  const std::span<char> ordered(memory.get(), bytes);
  constexpr std::array kGathers = {gather<uint8_t>, gather<uint16_t>, gather<uint32_t>, gather<uint64_t>};
  kGathers[std::countr_zero(static_cast<unsigned>(width))](storage.view().data() + array.offset * width, ordered,
                                                           std::move(walks), swaps_bytes);
  return Tensor::from_bytes(std::as_bytes(ordered), Shape(sizes.begin(), sizes.end()), array.dtype);
}

}  // namespace

void Strided::check(int64_t bytes, const Source& file, std::string_view what) const {
  if (strides.size() != sizes.size()) file.refuse("{} has {} sizes and {} strides", what, sizes.size(), strides.size());
  if (offset < 0 || std::ranges::any_of(strides, [](int64_t stride) { return stride < 0; }))
    file.refuse("{} has a negative stride or offset", what);
  if (file.count_elements(sizes, what) == 0) return;
  // How many elements lie past the last one reached so far.
  int64_t room = bytes / itemsize(dtype) - 1 - offset;
  for (size_t axis = 0; axis < sizes.size() && room >= 0; ++axis) {
    const int64_t steps = sizes[axis] - 1;
    room = steps != 0 && strides[axis] > room / steps ? -1 : room - steps * strides[axis];
  }
  if (room < 0) file.refuse("it is cut short: {} reaches past the {} bytes that are stored for it", what, bytes);
}

int64_t Strided::distinct_bytes() const {
  int64_t bytes = itemsize(dtype);
  for (const int64_t size : distinct_sizes(*this)) bytes *= size;
  return bytes;
}

Tensor Strided::load(const Source& storage, std::string_view what) const {
  check(storage.size(), storage, what);
  const Tensor distinct = load_distinct(*this, storage, what);
  const Shape shape(sizes.begin(), sizes.end());
  return distinct.shape() == shape ? distinct : distinct.expand(shape);
}

}  // namespace gradine::internal
