// PNG and JPEG files as tensors.
#pragma once

#include <optional>
#include <string>

#include "gradine/tensor.h"

namespace gradine {

struct ImageOptions {
  /// 1 for grey, 2 for grey and alpha, 3 for RGB or 4 for RGBA. By default what the file has; a palette is RGB.
  std::optional<int> channels;
  /// uint8, or uint16 to keep all of a 16-bit PNG. White is the dtype's largest value.
  DType dtype = DType::kUInt8;
};

/// The pixels as (height, width, channels), turned upright as the file's EXIF orientation says.
Tensor load_image(const std::string& path, const ImageOptions& options = {});
/// The same for a file's bytes.
Tensor load_image(const Tensor& bytes, const ImageOptions& options = {});

}  // namespace gradine
