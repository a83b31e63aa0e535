#include "models/resample.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gradine::internal {
namespace {

double radius_of(Filter filter) { return filter == Filter::kBilinear ? 1 : filter == Filter::kBicubic ? 2 : 3; }

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double weight_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  // The Catmull-Rom spline.
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((-0.5 * x + 2.5) * x - 4) * x + 2;
}

/// The consecutive pixels that make one pixel of the result.
struct Taps {
  int64_t first;
  std::vector<double> weights;
};

std::vector<Taps> taps_along(const Resizing& axis, Filter filter) {
  const double step = static_cast<double>(axis.from) / static_cast<double>(axis.to);
  // Widening the filter as the image shrinks is what prevents aliasing.
  const double stretch = std::max(step, 1.0), reach = radius_of(filter) * stretch;
  const int64_t margin = (axis.to - axis.kept) / 2;
  std::vector<Taps> all;
  for (int64_t position = margin; position < margin + axis.kept; ++position) {
    const double centre = (static_cast<double>(position) + 0.5) * step;
    Taps& taps = all.emplace_back(Taps{std::max<int64_t>(std::llround(centre - reach), 0), {}});
    double total = 0;
    for (int64_t tap = taps.first; tap < std::min<int64_t>(std::llround(centre + reach), axis.from); ++tap)
      total += taps.weights.emplace_back(weight_at(filter, (static_cast<double>(tap) + 0.5 - centre) / stretch));
    for (double& weight : taps.weights) weight /= total;
  }
  return all;
}

/// Resamples the middle axis of (outer, length, inner).
std::vector<uint8_t> apply(const std::vector<Taps>& all, const uint8_t* pixels, int64_t outer, int64_t length,
                           int64_t inner) {
  std::vector<uint8_t> result;
  result.reserve(outer * all.size() * inner);
  for (int64_t line = 0; line < outer; ++line) {
    for (const auto& [first, weights] : all) {
      for (int64_t element = 0; element < inner; ++element) {
        const uint8_t* sample = pixels + (line * length + first) * inner + element;
        double sum = 0.5;
        for (size_t tap = 0; tap < weights.size(); ++tap) sum += weights[tap] * sample[tap * inner];
        result.push_back(static_cast<uint8_t>(std::clamp(sum, 0.0, 255.0)));
      }
    }
  }
  return result;
}

}  // namespace

std::vector<uint8_t> resample(const std::vector<uint8_t>& pixels, int64_t channels, const Resizing& height,
                              const Resizing& width, Filter filter) {
  const std::vector<Taps> across = taps_along(width, filter);
  std::vector<Taps> down = taps_along(height, filter);
  // The first pass is rounded and clipped, so the order shows at sharp edges. This choice gives Pillow 13's values.
  if (height.from - height.to > std::max<int64_t>(2 * (width.from - width.to), 0)) {
    const std::vector<uint8_t> shortened = apply(down, pixels.data(), 1, height.from, width.from * channels);
    return apply(across, shortened.data(), height.kept, width.from, channels);
  }
  const int64_t top = down.front().first, rows = down.back().first + std::ssize(down.back().weights) - top;
  for (Taps& taps : down) taps.first -= top;
  const std::vector<uint8_t> narrowed = apply(across, &pixels[top * width.from * channels], rows, width.from, channels);
  return apply(down, narrowed.data(), 1, rows, width.kept * channels);
}

}  // namespace gradine::internal
