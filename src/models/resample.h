// Resizing 8-bit images with antialiasing, to Pillow's values but for rounding.
//
// It runs on the host, since a kernel would have to be compiled for each size of image.
#pragma once

#include <cstdint>
#include <vector>

namespace gradine::internal {

/// By PIL's numbers, which configurations use.
enum class Filter : uint8_t { kLanczos = 1, kBilinear = 2, kBicubic = 3 };

/// An axis of `from` pixels becomes one of `to`, of which only the `kept` in the middle are computed.
struct Resizing {
  int64_t from;
  int64_t to;
  int64_t kept;
};

/// `pixels` and the result are row-major (height, width, channels).
std::vector<uint8_t> resample(const std::vector<uint8_t>& pixels, int64_t channels, const Resizing& height,
                              const Resizing& width, Filter filter);

}  // namespace gradine::internal
