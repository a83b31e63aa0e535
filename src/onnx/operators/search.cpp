// Finding elements: the largest, those that are not zero, and the distinct ones.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "onnx/operators.h"
#include "onnx/operators/indexing.h"
#include "onnx/operators/operands.h"
#include "tensor/ops/common.h"

namespace gradine::internal::onnx {
namespace {

Values top_k(const Call& call) {
  const Tensor x = call[0];
  const int64_t count = call.opset() < 10 ? call.integer("k") : call.integer(1);
  const auto [values, positions] = x.topk(count, call.axis("axis", x.ndim(), -1), call.flag("largest", true));
  return {values, positions.cast(DType::kInt64)};
}

/// A row for each axis. Only their number is read on the host.
Tensor nonzero_places(const Call& call, const Tensor& x) {
  const Tensor mask = x.cast(DType::kBool);
  return mask.nonzero(call.integers(mask.sum({}, false, DType::kInt64))[0]).T();
}

Values non_zero(const Call& call) { return {nonzero_places(call, call[0]).cast(DType::kInt64)}; }

/// The input and the axis to work along. Without that attribute, the input is taken as a vector.
std::pair<Tensor, int> along_optional_axis(const Call& call) {
  const Tensor x = call[0];
  return call.has("axis") ? std::pair(x, call.axis("axis", x.ndim())) : std::pair(x.flatten(), 0);
}

Values compress(const Call& call) {
  const auto [x, axis] = along_optional_axis(call);
  return {taken(x, axis, nonzero_places(call, of_rank(call[1], 1, "the condition"))[0])};
}

/// Integers in the order of the elements, among which the zeros are equal and NaN is the largest.
std::vector<int64_t> order_keys(const Call& call, const Tensor& x) {
  if (x.dtype() == DType::kUInt64) return call.integers(x.bitcast(DType::kInt64) ^ INT64_MIN);
  if (!x.is_floating_point()) return call.integers(x);
  std::vector<int64_t> keys;
  for (const double element : call.reals(x)) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(element));
    keys.push_back(std::isnan(element) ? INT64_MAX : element < 0 ? -magnitude : magnitude);
  }
  return keys;
}

/// The positions along `axis`, grouped by their slices. The groups ascend by slice, and each of them by position.
std::vector<std::vector<int64_t>> equal_slices(const Call& call, const Tensor& x, int axis) {
  std::vector<int> axis_first = ops::axis_range(0, x.ndim());
  std::rotate(axis_first.begin(), axis_first.begin() + axis, axis_first.begin() + axis + 1);
  const std::vector<int64_t> keys = order_keys(call, x.permute(axis_first));
  std::vector<int64_t> order(x.size(axis).value());
  std::iota(order.begin(), order.end(), 0);
  const size_t width = order.empty() ? 0 : keys.size() / order.size();
  const auto slice = [&](int64_t position) { return std::span(keys).subspan(position * width, width); };
  const auto precedes = [&](int64_t a, int64_t b) { return std::ranges::lexicographical_compare(slice(a), slice(b)); };
  std::ranges::stable_sort(order, precedes);
  std::vector<std::vector<int64_t>> groups;
  for (const int64_t position : order) {
    if (groups.empty() || precedes(groups.back()[0], position)) groups.emplace_back();
    groups.back().push_back(position);
  }
  return groups;
}

Values unique(const Call& call) {
  const auto [x, axis] = along_optional_axis(call);
  std::vector<std::vector<int64_t>> groups = equal_slices(call, x, axis);
  if (!call.flag("sorted", true)) std::ranges::sort(groups);
  std::vector<int64_t> firsts;
  std::vector<int64_t> inverse(x.size(axis).value());
  std::vector<int64_t> counts;
  for (const std::vector<int64_t>& group : groups) {
    for (const int64_t position : group) inverse[position] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  const Tensor chosen = Tensor::from(firsts);
  return {taken(x, axis, chosen), chosen, Tensor::from(inverse), Tensor::from(counts)};
}

// TopK may sort also where it need not.
constexpr Operator kOperators[] = {
    {"TopK", 1, top_k, "axis k"},      {"TopK", 10, top_k, "axis largest sorted"}, {"NonZero", 9, non_zero},
    {"Compress", 9, compress, "axis"}, {"Unique", 11, unique, "axis sorted"},
};

}  // namespace

Operators search_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
