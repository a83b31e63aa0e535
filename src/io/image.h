// PNG and JPEG. Their structure is checked here, and stb_image decodes the pixels.
#pragma once

#include <cstdint>
#include <string_view>

#include "gradine/image.h"
#include "io/source.h"

namespace gradine::internal {

inline constexpr int64_t kMostPixels = int64_t{1} << 27;

struct ImageHeader {
  /// "PNG" or "JPEG".
  std::string_view format;
  /// Of the upright image.
  int64_t height = 0;
  int64_t width = 0;
  int channels = 0;
  /// Of each sample once it is decoded: 8 or 16.
  int bits = 8;
  /// EXIF's number for how the stored pixels lie, from 1, which is upright, to 8.
  int orientation = 1;
};

/// Whether it begins as a PNG or a JPEG does.
bool is_image(const Source& source);
/// It decodes nothing, but refuses a file that is cut short, too large or of a kind that cannot be decoded.
ImageHeader read_image_header(const Source& source);
Tensor decode_image(const Source& source, const ImageOptions& options = {});

}  // namespace gradine::internal
