// Padding, cropping, and moving blocks of pixels into channels and back.
#include <algorithm>

#include "onnx/operators.h"
#include "onnx/operators/indexing.h"
#include "onnx/operators/numbers.h"
#include "tensor/ops/common.h"

namespace gradine::internal::onnx {
namespace {

/// No sum of such amounts and a size overflows.
bool is_modest(const Dim& amount) {
  constexpr int64_t kMost = int64_t{1} << 48;
  return amount.min() > -kMost && amount.max() < kMost;
}

/// `amounts` has those before each of `axes`, and then those after.
DimPairs padding_of(const Tensor& x, const Shape& amounts, const std::vector<int>& axes) {
  require(amounts.size() == 2 * axes.size() && std::ranges::all_of(amounts, is_modest),
          "{} is not a padding for {} axes", to_string(amounts), axes.size());
  DimPairs padding(x.ndim(), {0, 0});
  for (size_t i = 0; i < axes.size(); ++i) padding[axes[i]] = {amounts[i], amounts[axes.size() + i]};
  return padding;
}

/// Pads one axis with its own elements, by amounts that may be several times its size.
Tensor extended(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode) {
  if (before == 0 && after == 0) return x;
  if (x.size(axis) == 1) mode = PadMode::kReplicate;
  if (mode == PadMode::kReplicate || std::max(before, after) < x.size(axis).min())
    return x.pad(padding_of(x, {before, after}, {axis}), mode);
  const int64_t size = x.size(axis).value();
  require(size > 0, "axis {} of {} has no elements to pad with", axis, to_string(x.shape()));
  const int64_t period = mode == PadMode::kReflect ? 2 * (size - 1) : size;
  const Tensor phases = (positions_below(before + size + after, x) - before) % period;
  return taken(x, axis, (phases < size).where(phases, period - phases));
}

/// Negative amounts crop, which is done first.
Tensor padded_with_itself(Tensor x, const DimPairs& padding, PadMode mode) {
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const int64_t before = padding[axis].first.value();
    const int64_t after = padding[axis].second.value();
    x = x.pad(padding_of(x, {std::min<int64_t>(before, 0), std::min<int64_t>(after, 0)}, {axis}));
    x = extended(x, axis, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), mode);
  }
  return x;
}

Tensor padded_with_constant(const Call& call, const Tensor& x, const DimPairs& padding) {
  if (!call.has(2)) return x.pad(padding, PadMode::kConstant, call.real("value", 0)).cast(x.dtype());
  const std::optional<double> number = call.known_real(2);
  if (number && (x.is_floating_point() || *number == 0)) return x.pad(padding, PadMode::kConstant, *number);
  return x.ones_like(DType::kBool).pad(padding).where(x.pad(padding), of_one_dtype({x, call[2]})[1].reshape({}));
}

Values pad(const Call& call) {
  constexpr PadMode kModes[] = {PadMode::kConstant, PadMode::kReflect, PadMode::kReplicate, PadMode::kCircular};
  const PadMode mode = kModes[call.choice("mode", {"constant", "reflect", "edge", "wrap"})];
  const Tensor x = call[0];
  const std::vector<int64_t> listed = call.integers("pads");
  const DimPairs padding =
      padding_of(x, call.opset() < 11 ? Shape(listed.begin(), listed.end()) : call.sizes(1),
                 call.has(3) ? checked_axes(call.integers(3), x.ndim()) : ops::axis_range(0, x.ndim()));
  return {
      Value(mode == PadMode::kConstant ? padded_with_constant(call, x, padding) : padded_with_itself(x, padding, mode),
            call.value(0).element())};
}

Values center_crop_pad(const Call& call) {
  const Tensor x = call[0];
  const std::vector<int> axes =
      call.has("axes") ? checked_axes(call.integers("axes"), x.ndim()) : ops::axis_range(0, x.ndim());
  const Shape sizes = call.sizes(1);
  require(sizes.size() == axes.size() && std::ranges::all_of(sizes, is_modest), "{} is not a shape for {} axes",
          to_string(sizes), axes.size());
  DimPairs padding(x.ndim(), {0, 0});
  for (size_t i = 0; i < axes.size(); ++i) {
    // An odd element is added at the end, or taken from it.
    const int64_t growth = (sizes[i] - x.size(axes[i])).value();
    padding[axes[i]] = {growth / 2, growth - growth / 2};
  }
  return {x.pad(padding)};
}

int64_t block_size(const Call& call) {
  const int64_t block = call.integer("blocksize");
  require(block >= 1 && block <= INT16_MAX, "blocksize cannot be {}", block);
  return block;
}

Values depth_to_space(const Call& call) {
  const int64_t block = block_size(call);
  const bool channels_last = call.choice("mode", {"DCR", "CRD"}) == 0;
  return {call[0].rearrange(channels_last ? "n (i j c) h w -> n c (h i) (w j)" : "n (c i j) h w -> n c (h i) (w j)",
                            {{"i", block}, {"j", block}})};
}

Values space_to_depth(const Call& call) {
  const int64_t block = block_size(call);
  return {call[0].rearrange("n c (h i) (w j) -> n (i j c) h w", {{"i", block}, {"j", block}})};
}

constexpr Operator kOperators[] = {
    {"Pad", 2, pad, "mode pads value"},
    {"Pad", 11, pad, "mode", 1},
    {"CenterCropPad", 18, center_crop_pad, "axes"},
    {"DepthToSpace", 1, depth_to_space, "blocksize mode"},
    {"SpaceToDepth", 1, space_to_depth, "blocksize"},
};

}  // namespace

Operators layout_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
