// Resizing, one axis at a time. Which pixels make up each result is worked out on the host.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/operators.h"
#include "onnx/operators/operands.h"
#include "onnx/operators/sampling.h"
#include "tensor/ops/common.h"

namespace gradine::internal::onnx {
namespace {

// These are in the order of their attributes' choices.
enum class Filter : uint8_t { kNearest, kLinear, kCubic };
enum class Mapping : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kPixelCentre,
  kCrop,
  kAlignPixels,  // kAlignCorners before opset 19, which brought in lengths that are not whole
};
enum class Nearest : uint8_t { kPreferFloor, kPreferCeil, kFloor, kCeil, kCeilIfShrinking };

struct Method {
  Filter filter;
  Mapping mapping = Mapping::kAsymmetric;
  Nearest nearest = Nearest::kCeilIfShrinking;
  double cubic_coefficient = 0;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;
};

/// What happens to one axis.
struct Stretch {
  int axis;
  int64_t from;
  int64_t to;
  /// The scale, as a fraction, so that a coordinate which is a whole number comes out as one.
  double numerator;
  double denominator;
  /// Of a crop, as parts of the axis.
  double start = 0;
  double end = 1;

  double scale() const { return numerator / denominator; }
  double unscaled(double x) const { return x * denominator / numerator; }

  /// Where the result's pixel `index` lies among the input's.
  double source(Mapping mapping, int64_t index) const {
    const auto x = static_cast<double>(index);
    const auto last = static_cast<double>(from - 1);
    const double length = static_cast<double>(from) * numerator / denominator;  // before it is rounded to `to`
    const double centred = unscaled(x + 0.5) - 0.5;
    switch (mapping) {
      case Mapping::kHalfPixel: return centred;
      case Mapping::kHalfPixelSymmetric: return centred + (last + 1) / 2 * (1 - static_cast<double>(to) / length);
      case Mapping::kPytorchHalfPixel: return to > 1 ? centred : 0;
      case Mapping::kAlignCorners: return to > 1 ? x * last / (length - 1) : 0;
      case Mapping::kAlignPixels: return to > 1 ? x * last / static_cast<double>(to - 1) : 0;
      case Mapping::kAsymmetric: return unscaled(x);
      case Mapping::kPixelCentre: return centred + 0.5;
      case Mapping::kCrop: break;
    }
    return to > 1 ? start * last + x * (end - start) * last / (length - 1) : (start + end) / 2 * last;
  }

  int64_t clamped(double pixel) const {
    return static_cast<int64_t>(std::fmin(std::fmax(pixel, 0), static_cast<double>(from - 1)));
  }
};

double rounded(Nearest nearest, double coordinate, double scale) {
  // Scales are float32, so a coordinate is no more exact than that: 3 / 0.6F is meant to be 5.
  const double tie = std::round(2 * coordinate) / 2;
  const double x = std::abs(coordinate - tie) <= 0x1p-24 * (std::abs(tie) + 1) ? tie : coordinate;
  if (nearest == Nearest::kPreferFloor) return std::ceil(x - 0.5);
  if (nearest == Nearest::kPreferCeil) return std::floor(x + 0.5);
  return nearest == Nearest::kCeil || (nearest == Nearest::kCeilIfShrinking && scale < 1) ? std::ceil(x)
                                                                                          : std::floor(x);
}

Tensor pick_nearest(const Tensor& x, const Stretch& stretch, const Method& method) {
  const int64_t repeats = stretch.to / stretch.from;
  bool only_repeats = stretch.to % stretch.from == 0;
  std::vector<int64_t> pixels(stretch.to);
  for (int64_t i = 0; i < stretch.to; ++i) {
    pixels[i] = stretch.clamped(rounded(method.nearest, stretch.source(method.mapping, i), stretch.scale()));
    only_repeats = only_repeats && pixels[i] == i / repeats;
  }
  if (only_repeats) return x.repeat_interleave(repeats, stretch.axis);
  return indexed_along(x, stretch.axis, Tensor::from(pixels, {stretch.to}, x.device()));
}

double filter_weight(const Method& method, double distance) {
  if (method.filter == Filter::kLinear) return std::max(1 - distance, 0.0);
  if (distance <= 1) return cubic_near(distance, method.cubic_coefficient);
  return distance < 2 ? cubic_far(distance, method.cubic_coefficient) : 0;
}

Tensor blend(const Tensor& x, const Stretch& stretch, const Method& method) {
  const double widening = method.antialias ? std::max(1 / stretch.scale(), 1.0) : 1;
  const double radius = (method.filter == Filter::kLinear ? 1 : 2) * widening;
  check_table(std::ceil(2 * radius) * static_cast<double>(stretch.to), "the filter");
  const auto taps = static_cast<int64_t>(std::ceil(2 * radius));
  const auto last = static_cast<double>(stretch.from - 1);
  std::vector<int64_t> pixels;
  std::vector<double> weights;
  for (int64_t i = 0; i < stretch.to; ++i) {
    double centre = stretch.source(method.mapping, i);
    if (method.mapping == Mapping::kCrop) centre = std::fmin(std::fmax(centre, 0), last);
    for (int64_t tap = 1; tap <= taps; ++tap) {
      const double pixel = std::floor(centre - radius) + static_cast<double>(tap);
      const bool is_excluded = method.exclude_outside && (pixel < 0 || pixel > last);
      pixels.push_back(stretch.clamped(pixel));
      weights.push_back(is_excluded ? 0 : filter_weight(method, std::abs(pixel - centre) / widening));
    }
    const double total = std::accumulate(weights.end() - taps, weights.end(), 0.0);
    std::for_each(weights.end() - taps, weights.end(), [&](double& weight) { weight /= total == 0 ? 1 : total; });
  }
  Shape shape{stretch.to, taps};
  const Tensor neighbours = indexed_along(x, stretch.axis, Tensor::from(pixels, shape, x.device()));
  shape.resize(neighbours.ndim() - stretch.axis, 1);
  return (neighbours * table(weights, shape, x)).sum(stretch.axis + 1);
}

Tensor extrapolated(const Tensor& x, const Stretch& stretch, double value) {
  std::vector<bool> inside;
  for (int64_t i = 0; i < stretch.to; ++i) {
    const auto source = static_cast<float>(stretch.source(Mapping::kCrop, i));
    inside.push_back(source >= 0 && source <= static_cast<float>(stretch.from - 1));
  }
  const Tensor mask = laid_along(Tensor::from(inside, {stretch.to}, x.device()), stretch.axis, x.ndim());
  return mask.where(x, Tensor::full({}, value, DType::kFloat32, x.device()).cast(x.dtype()));
}

Tensor resized(const Tensor& input, std::vector<Stretch> stretches, const Method& method) {
  // The last axis, whose gather is the dearest, is done while the tensor is smallest.
  std::ranges::sort(stretches, {}, [](const Stretch& each) {
    return each.to < each.from ? std::pair(0, each.axis) : std::pair(1, -each.axis);
  });
  const bool blends = method.filter != Filter::kNearest && !stretches.empty();
  Tensor x = blends ? widened(input) : input;
  for (const Stretch& stretch : stretches) {
    check_table(static_cast<double>(stretch.to), "a resized axis");
    require(stretch.from > 0 || stretch.to == 0, "axis {} is empty, and cannot be resized", stretch.axis);
    if (stretch.to == 0) {
      x = indexed_along(x, stretch.axis, Slice{0, 0});
    } else {
      x = blends ? blend(x, stretch, method) : pick_nearest(x, stretch, method);
    }
  }
  for (const Stretch& stretch : stretches) {
    if (method.mapping == Mapping::kCrop) x = extrapolated(x, stretch, method.extrapolation);
  }
  return (blends && !input.is_floating_point() ? x.round() : x).cast(input.dtype());
}

/// The axes that are named, and for each what is cropped of it.
struct Request {
  Tensor x;
  std::vector<int> axes;
  std::vector<double> region = {};  // all starts and then all ends, or nothing

  double start(size_t i) const { return region.empty() ? 0 : region[i]; }
  double end(size_t i) const { return region.empty() ? 1 : region[axes.size() + i]; }
  bool crops(size_t i) const { return start(i) != 0 || end(i) != 1; }
  int64_t size(size_t i) const { return x.size(axes[i]).value(); }

  void check_count(size_t count, std::string_view what) const {
    require(count == axes.size(), "{} must have {} entries, not {}", what, axes.size(), count);
  }

  // These leave out the axes that stay as they are, whose sizes may then be symbolic.

  std::vector<Stretch> by_scales(const std::vector<double>& scales) const {
    check_count(scales.size(), "scales");
    std::vector<Stretch> stretches;
    for (size_t i = 0; i < axes.size(); ++i) {
      require(scales[i] > 0, "a scale must be positive, but one is {}", scales[i]);
      if (scales[i] == 1 && !crops(i)) continue;
      const double length = std::floor(static_cast<float>(static_cast<double>(size(i)) * scales[i]));
      check_table(length, "a resized axis");
      stretches.push_back({axes[i], size(i), static_cast<int64_t>(length), scales[i], 1, start(i), end(i)});
    }
    return stretches;
  }

  std::vector<Stretch> by_sizes(const Shape& sizes, bool keeps_all = false) const {
    check_count(sizes.size(), "sizes");
    std::vector<Stretch> stretches;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (!keeps_all && !crops(i) && (sizes[i] == x.size(axes[i]) || sizes[i].value() == size(i))) continue;
      const int64_t to = sizes[i].value();
      stretches.push_back(
          {axes[i], size(i), to, static_cast<double>(to), static_cast<double>(size(i)), start(i), end(i)});
    }
    return stretches;
  }

  /// With one scale for all axes: the least or the greatest that `sizes` imply.
  std::vector<Stretch> in_proportion(const Shape& sizes, bool not_larger) const {
    std::vector<Stretch> stretches = by_sizes(sizes, true);
    if (stretches.empty()) return stretches;
    const auto [least, greatest] = std::ranges::minmax(stretches, {}, &Stretch::scale);
    for (Stretch& each : stretches) {
      each.numerator = (not_larger ? least : greatest).numerator;
      each.denominator = (not_larger ? least : greatest).denominator;
      const double length = std::round(static_cast<double>(each.from) * each.numerator / each.denominator);
      check_table(length, "a resized axis");
      each.to = static_cast<int64_t>(length);
    }
    return stretches;
  }
};

Values resize(const Call& call) {
  Method method{
      static_cast<Filter>(call.choice("mode", {"nearest", "linear", "cubic"})),
      static_cast<Mapping>(call.choice("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      static_cast<Nearest>(call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      call.real("cubic_coeff_a", -0.75),
      call.flag("antialias"),
      call.flag("exclude_outside"),
      call.real("extrapolation_value", 0)};
  if (method.mapping == Mapping::kAlignCorners && call.opset() < 19) method.mapping = Mapping::kAlignPixels;
  const Tensor x = call[0];
  // Version 11 has an empty tensor for an input that is left out.
  const auto is_given = [&](size_t input) { return call.has(input) && numel(call.value(input).shape()) != 0; };
  Request request{x, call.has("axes") ? checked_axes(call.integers("axes"), x.ndim()) : ops::axis_range(0, x.ndim())};
  if (method.mapping == Mapping::kCrop && is_given(1)) {
    request.region = call.reals(1);
    require(request.region.size() == 2 * request.axes.size(), "roi must have {} entries, not {}",
            2 * request.axes.size(), request.region.size());
  }
  require(is_given(2) != is_given(3), "exactly one of scales and sizes is needed");
  if (is_given(2)) return {resized(x, request.by_scales(call.reals(2)), method)};
  const size_t policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const Shape sizes = call.sizes(3);
  return {resized(x, policy == 0 ? request.by_sizes(sizes) : request.in_proportion(sizes, policy == 1), method)};
}

/// Also the first version of Resize.
Values upsample(const Call& call) {
  const Request request{call[0], ops::axis_range(0, call[0].ndim())};
  const Filter filter =
      call.choice("mode", {"nearest", "linear", "bilinear"}) == 0 ? Filter::kNearest : Filter::kLinear;
  return {resized(request.x, request.by_scales(call.opset() < 9 ? call.reals("scales") : call.reals(1)), {filter})};
}

constexpr Operator kOperators[] = {
    {"Upsample", 7, upsample, "mode scales", 1},
    {"Resize", 10, upsample, "mode", 1},
    {"Resize", 11, resize,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     1},
};

}  // namespace

Operators resampling_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
