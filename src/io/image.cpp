#include "io/image.h"

#include <climits>
#include <cstdlib>
#include <memory>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
// A damaged file must neither end the process nor show what was in memory before.
#define STBI_ASSERT(condition) static_cast<void>(0)
#define STBI_MALLOC(size) std::calloc(1, size)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free
#include <stb/stb_image.h>

#include "io/display.h"

namespace gradine {
namespace internal {
namespace {

/// Done here and not by a kernel, which would have to be compiled for each size of image.
std::vector<std::byte> turned_upright(const std::byte* stored, const ImageHeader& header, int64_t pixel_bytes) {
  const int orientation = header.orientation;
  const bool transposed = orientation > 4;
  const bool flips_x = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8;
  std::vector<std::byte> upright(header.height * header.width * pixel_bytes);
  std::byte* next = upright.data();
  for (int64_t row = 0; row < header.height; ++row) {
    const int64_t y = flips_y ? header.height - 1 - row : row;
    for (int64_t column = 0; column < header.width; ++column, next += pixel_bytes) {
      const int64_t x = flips_x ? header.width - 1 - column : column;
      std::memcpy(next, stored + (transposed ? x * header.height + y : y * header.width + x) * pixel_bytes,
                  pixel_bytes);
    }
  }
  return upright;
}

}  // namespace

Tensor decode_image(const Source& source, const ImageOptions& options) {
  if (options.channels && (*options.channels < 1 || *options.channels > 4))
    fail<ValueError>("load_image: channels must be from 1 to 4, not {}", *options.channels);
  if (options.dtype != DType::kUInt8 && options.dtype != DType::kUInt16)
    fail<TypeError>("load_image: the dtype must be uint8 or uint16, not {}", name(options.dtype));
  if (source.size() > INT_MAX) source.refuse("it has {} bytes, and the limit for an image is 2 GiB", source.size());
  const ImageHeader header = read_image_header(source);

  const auto* bytes = reinterpret_cast<const stbi_uc*>(source.view().data());
  const int size = static_cast<int>(source.size()), channels = options.channels.value_or(header.channels);
  int width = 0, height = 0, stored_channels = 0;
  const std::unique_ptr<void, void (*)(void*)> pixels(
      options.dtype == DType::kUInt8
          ? static_cast<void*>(stbi_load_from_memory(bytes, size, &width, &height, &stored_channels, channels))
          : stbi_load_16_from_memory(bytes, size, &width, &height, &stored_channels, channels),
      stbi_image_free);
  if (!pixels) {
    const std::string_view reason = stbi_failure_reason() != nullptr ? stbi_failure_reason() : "";
    if (reason == "outofmem") fail<MemoryError>("{}: there is not enough memory to decode it", source.name());
    source.refuse("it is a corrupt {}: the decoder says {}", header.format, quoted(reason));
  }
  if (int64_t{width} * height != header.width * header.height) source.refuse("it is corrupt: it gives two sizes");

  const int64_t pixel_bytes = int64_t{channels} * itemsize(options.dtype);
  const Shape shape{header.height, header.width, channels};
  const std::span stored(static_cast<const std::byte*>(pixels.get()), header.height * header.width * pixel_bytes);
  if (header.orientation == 1) return Tensor::from_bytes(stored, shape, options.dtype);
  return Tensor::from_bytes(turned_upright(stored.data(), header, pixel_bytes), shape, options.dtype);
}

}  // namespace internal

Tensor load_image(const std::string& path, const ImageOptions& options) {
  return internal::decode_image(internal::Source::open(path), options);
}

Tensor load_image(const Tensor& bytes, const ImageOptions& options) { return internal::decode_image(bytes, options); }

}  // namespace gradine
