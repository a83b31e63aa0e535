// Sampling images on grids and in regions of interest.
#include <algorithm>
#include <cmath>
#include <limits>

#include "onnx/operators.h"
#include "onnx/operators/operands.h"
#include "onnx/operators/sampling.h"
#include "onnx/operators/windows.h"

namespace gradine::internal::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Folds `x` back and forth between two mirrors.
Tensor reflected(const Tensor& x, double low, double high) {
  const double span = high - low;
  if (span <= 0) return x.zeros_like();
  const Tensor phase = (x - low) % (2 * span);
  return (phase > span).where(2 * span - phase, phase) + low;
}

Values grid_sample(const Call& call) {
  const Tensor x = call[0];
  const std::vector<int64_t> sizes = spatial_sizes(x);
  const int rank = x.ndim() - 2;
  Shape shape = of_rank(call[1], x.ndim(), "the grid").shape();
  shape.front() = x.size(0);
  shape.back() = rank;
  const Tensor grid = widened(of_shape(call[1], shape, "the grid")).flatten(1, -2);

  constexpr Taps (*kTaps[])(const Tensor&) = {linear_taps, linear_taps, cubic_taps, cubic_taps, nearest_taps};
  const auto taps_at = kTaps[call.choice("mode", {"linear", "bilinear", "cubic", "bicubic", "nearest"})];
  const size_t padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const double margin = call.flag("align_corners") ? 0 : 0.5;
  std::vector<Taps> taps;
  for (int axis = 0; axis < rank; ++axis) {
    // The grid names the last axis first, and its -1 and 1 lie at these.
    const double low = -margin;
    const double high = static_cast<double>(sizes[axis] - 1) + margin;
    const Tensor place = (grid[{kEllipsis, rank - 1 - axis}] + 1) * ((high - low) / 2) + low;
    if (padding == 2) {
      taps.push_back(taps_at(reflected(place, low, high)));
      taps.back().pixels = reflected(taps.back().pixels, low, high);
    } else {
      taps.push_back(taps_at(place.clamp(low - 3, high + 3)));  // no tap reaches further, and infinity has no weights
    }
  }
  const Tensor image = taps_at == nearest_taps && is_int(x.dtype()) ? x : widened(x);
  const Tensor samples = sample(image, taps, padding == 0 ? Outside::kZeros : Outside::kBorder);
  return {samples.unflatten(2, Shape(shape.begin() + 1, shape.end() - 1)).cast(x.dtype())};
}

Values affine_grid(const Call& call) {
  const Shape sizes = call.sizes(1);
  require(sizes.size() == 4 || sizes.size() == 5, "size must have 4 or 5 entries, but is {}", to_string(sizes));
  const int rank = static_cast<int>(sizes.size()) - 2;
  Shape shape(sizes.size(), 1);
  shape.front() = sizes[0];
  shape.back() = rank;
  const Tensor theta = widened(of_shape(call[0], {sizes[0], rank, rank + 1}, "theta"));
  Tensor grid = theta[{kEllipsis, rank}].reshape(shape);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = sizes[2 + axis].value();
    const Tensor index = positions_below(size, theta, theta.dtype());
    const Tensor place =
        call.flag("align_corners") ? index * 2 / std::max<int64_t>(size - 1, 1) - 1 : (index * 2 + 1) / size - 1;
    grid = grid + theta[{kEllipsis, rank - 1 - axis}].reshape(shape) * laid_along(place, 1 + axis, rank + 2);
  }
  return {grid.cast(call[0].dtype())};
}

// What a region's bins have along one axis is (region, bin, tap). These make it (region, channel, row, column, tap of
// the row, tap of the column).

Tensor for_rows(const Tensor& x) { return x[{Slice{}, kNewAxis, Slice{}, kNewAxis, Slice{}, kNewAxis}]; }
Tensor for_columns(const Tensor& x) { return x[{Slice{}, kNewAxis, kNewAxis, Slice{}, kNewAxis, Slice{}}]; }

Tensor region_pixels(const Tensor& x, const Tensor& images, const Tensor& rows, const Tensor& columns) {
  const auto inside = [&](const Tensor& pixels, int axis) {
    return pixels.cast(DType::kInt64).clamp(0, x.size(axis) - 1);
  };
  return x[{laid_along(images.cast(DType::kInt64), 0, 6), laid_along(positions_below(x.size(1), x), 1, 6),
            for_rows(inside(rows, 2)), for_columns(inside(columns, 3))}];
}

/// At least 1. It decides a shape, so it is computed now.
int64_t greatest(const Call& call, const Tensor& counts) {
  return call.integers(counts.cast(DType::kInt64).flatten().pad_last({0, 1}, PadMode::kConstant, 1).max()).front();
}

int64_t checked_bins(int64_t count) {
  require(count > 0, "a region needs at least one bin along each axis, not {}", count);
  return count;
}

/// The samples of RoiAlign's bins along one axis, with two taps each.
struct BinSamples {
  Taps taps;
  Tensor is_used;  // since all regions have room for as many as the largest
  Tensor count;
};

BinSamples bin_samples(const Call& call, const Tensor& regions, int axis, int64_t bins) {
  constexpr int64_t kMostSamples = 4096;
  const bool is_centred =
      call.opset() >= 16 && call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const auto edge = [&](int column) {
    return laid_along(regions[{Slice{}, column}], 0, 3) * call.real("spatial_scale", 1) - (is_centred ? 0.5 : 0);
  };
  const Tensor start = edge(3 - axis);
  const Tensor length = edge(5 - axis) - start;
  const Tensor bin = (is_centred ? length : length.maximum(1)) / checked_bins(bins);
  const int64_t ratio = call.integer("sampling_ratio", 0);
  const Tensor count = ratio > 0 ? bin.full_like(ratio) : bin.detach().ceil();
  const int64_t most = ratio > 0 ? ratio : greatest(call, count);
  require(most <= kMostSamples, "a bin would have {} samples along an axis, and may have {}", most, kMostSamples);

  const Tensor index = positions_below(most, bin, bin.dtype());
  const Tensor place =
      start + positions_below(bins, bin, bin.dtype()).unsqueeze(1) * bin + (index + 0.5) * bin / count.maximum(1);
  const int64_t size = call[0].size(axis).value();
  const Taps taps = linear_taps(place.clamp(0, size - 1));
  const Tensor is_used = (index < count).unsqueeze(3).expand(taps.pixels.shape());
  const Tensor is_near = ((place >= -1) & (place <= size)).unsqueeze(3);
  return {{taps.pixels.flatten(2), (is_used & is_near).where(taps.weights, 0).flatten(2)},
          is_used.flatten(2),
          laid_along(count.maximum(0), 0, 4)};
}

Values roi_align(const Call& call) {
  const Tensor x = widened(of_rank(call[0], 4, "the input"));
  const Tensor images = of_rank(call[2], 1, "batch_indices");
  const Tensor regions = widened(of_shape(call[1], {images.size(0), 4}, "rois"));
  const BinSamples rows = bin_samples(call, regions, 2, call.integer("output_height", 1));
  const BinSamples columns = bin_samples(call, regions, 3, call.integer("output_width", 1));
  const Tensor terms = region_pixels(x, images, rows.taps.pixels, columns.taps.pixels) *
                       (for_rows(rows.taps.weights) * for_columns(columns.taps.weights));
  const Tensor count = rows.count * columns.count;
  if (call.choice("mode", {"avg", "max"}) == 0) return {(terms.sum({4, 5}) / count.maximum(1)).cast(call[0].dtype())};
  // ONNX's maximum is over the weighted neighbours of the samples, and not over their sums.
  const Tensor maxima = (for_rows(rows.is_used) & for_columns(columns.is_used)).where(terms, -kInfinity).max({4, 5});
  return {(count > 0).where(maxima, 0).cast(call[0].dtype())};
}

/// The pixels of MaxRoiPool's bins along one axis, with the last one repeated, and whether each bin has any.
std::pair<Tensor, Tensor> bin_pixels(const Call& call, const Tensor& regions, int axis, int64_t bins) {
  const auto edge = [&](int column) {
    const Tensor scaled = laid_along(regions[{Slice{}, column}], 0, 3) * call.real("spatial_scale", 1);
    return (scaled.abs() + 0.5).floor().copysign(scaled);
  };
  const Tensor start = edge(4 - axis);
  const Tensor length = (edge(6 - axis) - start + 1).maximum(1);
  const Tensor index = positions_below(checked_bins(bins), length, length.dtype()).unsqueeze(1);
  const int64_t size = call[0].size(axis).value();
  const Tensor first = ((index * length).floor_div(bins) + start).clamp(0, size);
  const Tensor end = (((index + 1) * length + (bins - 1)).floor_div(bins) + start).clamp(0, size);
  return {(first + positions_below(greatest(call, end - first), first, first.dtype())).minimum(end - 1), end > first};
}

Values max_roi_pool(const Call& call) {
  const Tensor x = of_rank(call[0], 4, "the input");
  const Tensor regions = widened(of_shape(call[1], {call[1].size(0), 5}, "rois")).detach();
  const std::vector<int64_t> bins = call.integers("pooled_shape");
  require(bins.size() == 2, "pooled_shape must have 2 entries, not {}", bins.size());
  const auto [rows, has_rows] = bin_pixels(call, regions, 2, bins[0]);
  const auto [columns, has_columns] = bin_pixels(call, regions, 3, bins[1]);
  const Tensor maxima = region_pixels(x, regions[{Slice{}, 0}], rows, columns).max({4, 5});
  return {(for_rows(has_rows) & for_columns(has_columns)).squeeze({4, 5}).where(maxima, 0)};
}

constexpr Operator kOperators[] = {
    {"GridSample", 16, grid_sample, "align_corners mode padding_mode"},
    {"AffineGrid", 20, affine_grid, "align_corners", 1},
    {"RoiAlign", 10, roi_align,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale", 1},
    {"MaxRoiPool", 1, max_roi_pool, "pooled_shape spatial_scale", 1},
};

}  // namespace

Operators vision_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
