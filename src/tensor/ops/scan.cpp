// Running sums, products and extremes, arranged so that many chains of dependent steps advance together.
#include <cmath>

#include "support/arithmetic.h"
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
using internal::ceil_divide;
using internal::round_up;
namespace {

/// How many lines are scanned side by side: enough to fill a vector.
constexpr int64_t kLanes = 16;
/// In a longer run of float32 additions, small terms would be lost once the total is large.
constexpr int64_t kLongestRun = 4096;

Dim count_before(const Tensor& x, int axis) { return count_over(x.shape(), axis_range(0, axis)); }
Dim count_after(const Tensor& x, int axis) { return count_over(x.shape(), axis_range(axis + 1, x.ndim())); }

/// Runs `scan` along an axis of `x`. A scalar counts as a vector.
template <class Scan>
Tensor along_axis(std::string_view op, const Tensor& x, int axis, const Scan& scan) {
  axis = resolve_axis(op, axis, x.ndim());
  return reshaped(scan(x.ndim() == 0 ? x.flatten() : x, axis), x.shape());
}

/// `x` after `count` times `fill` along `axis`.
Tensor delayed(const Tensor& x, int axis, int64_t count, Scalar fill) {
  DimPairs padding(x.ndim(), {0, 0});
  padding[axis].first = count;
  return x.pad(padding, PadMode::kConstant, fill);
}

/// Combines each line's elements in order. Lines that are rows are interleaved, so that one step of several rows is a
/// vector. That takes a second pass, which costs more than it saves on 64-bit integers.
Tensor in_order(Op combine, const Tensor& x, int axis) {
  const Dim rows = count_before(x, axis);
  const Dim length = x.size(axis);
  const bool wide = !x.is_floating_point() && x.element_size() == 8;
  if (wide || count_after(x, axis) != 1 || rows.is_symbolic() || rows.max() < kLanes / 4 || length.max() < kLanes ||
      rows.max() * length.max() < kLongestRun) {
    return primitive::scan(combine, x, axis);
  }
  const int64_t groups = ceil_divide(rows.value(), kLanes);
  const int64_t lanes = ceil_divide(rows.value(), groups);
  const Tensor grouped = reshaped(x, {rows, length}).pad_to({groups * lanes, length}).unflatten(0, {groups, lanes});
  const Tensor scanned = primitive::scan(combine, grouped.transpose(1, 2), 1).transpose(1, 2);
  return reshaped(narrow(scanned.flatten(0, 1), 0, 0, rows), x.shape()).clone();
}

/// About the square root of `length`, in whole vectors, and if possible a divisor of it, which saves padding.
int64_t block_count(int64_t length) {
  const int64_t root = round_up(static_cast<int64_t>(std::sqrt(length)), kLanes);
  for (int64_t blocks = root; blocks < 4 * root; blocks += kLanes) {
    if (length % blocks == 0) return blocks;
  }
  return root;
}

/// Scans each block by itself, and then combines it with the total of those before it. That total is the last result
/// of the block before, to the bit, so a running sum of terms that are not negative never falls.
Tensor in_blocks(Op combine, const Tensor& x, int axis) {
  const Dim length = x.size(axis);
  const int64_t blocks = block_count(length.max());
  const int64_t block = ceil_divide(length.max(), blocks);
  const Tensor whole = x.pad_to(with_size(x.shape(), axis, blocks * block)).unflatten(axis, {blocks, block});
  const Tensor within = in_order(combine, whole, axis + 1);
  const Tensor totals = narrow(narrow(within, axis + 1, block - 1, 1), axis, 0, blocks - 1);
  Scalar identity = combine == Op::kMul ? 1 : 0;
  if (combine == Op::kMax) identity = lowest(x.dtype());
  if (combine == Op::kMin) identity = highest(x.dtype());
  const Tensor before = primitive::scan(combine, delayed(totals, axis, 1, identity), axis);
  const Tensor joined = elementwise("scan", combine, {before, within}).flatten(axis, axis + 1);
  // Fused with the cut, each element would find its block by a division.
  return (length == blocks * block ? joined : narrow(joined.contiguous(), axis, 0, length)).clone();
}

bool wants_blocks(Op combine, const Tensor& x, int axis) {
  const Dim length = x.size(axis);
  if (length.max() <= kLongestRun) return false;
  if (x.is_floating_point() && combine == Op::kAdd) return true;
  // A block's product can overflow where the running product does not, and make NaN of what should be zero.
  if (x.is_floating_point() && combine == Op::kMul) return false;
  if (length.is_symbolic() || count_before(x, axis).max() * count_after(x, axis).max() > 2) return false;
  constexpr int64_t kManyIntegers = 1 << 18;
  return x.is_floating_point() || (x.element_size() <= 4 && length.max() >= kManyIntegers);
}

Tensor running(Op combine, const Tensor& x, int axis) {
  return wants_blocks(combine, x, axis) ? in_blocks(combine, x, axis) : in_order(combine, x, axis);
}

std::pair<Tensor, Tensor> running_extreme(std::string_view op, Op combine, const Tensor& x, int axis) {
  const Tensor numbers = x.dtype() == DType::kBool ? x.cast(DType::kUInt8) : x.detach();
  const Tensor best =
      along_axis(op, numbers, axis, [&](const Tensor& values, int along) { return running(combine, values, along); });
  const Tensor indices = along_axis(op, matches(numbers, best), axis, [](const Tensor& leads, int along) {
    const Tensor position = positions(leads.size(along), along, leads.ndim()).cast(DType::kInt32);
    return running(Op::kMax, leads.where(position, 0), along);
  });
  return {x.is_floating_point() ? primitive::with_gradient_of(best, x.gather(axis, indices)) : best.cast(x.dtype()),
          indices};
}

}  // namespace

Tensor Tensor::cumsum(int axis) const {
  const Tensor sums = along_axis("cumsum", cast(accumulator_dtype(dtype())), axis,
                                 [](const Tensor& x, int along) { return running(Op::kAdd, x, along); });
  return is_floating_point() ? sums.cast(dtype()) : sums;
}

Tensor Tensor::cumprod(int axis) const {
  const Tensor wide = cast(is_floating_point() ? working_dtype(dtype()) : accumulator_dtype(dtype()));
  const Tensor products = along_axis("cumprod", wide, axis, [](const Tensor& x, int along) {
    return differentiable_product([&](Op combine, const auto& prepare) { return running(combine, prepare(x), along); });
  });
  return products.cast(dtype());
}

Tensor Tensor::logcumsumexp(int axis) const {
  // No single shift suits every prefix, so each step doubles the stretch that an element has absorbed.
  const auto by_doubling = [](const Tensor& x, int along) {
    Tensor result = x.clone();
    const Dim length = x.size(along);
    for (int64_t reach = 1; reach < length.max(); reach *= 2) {
      result =
          result.logaddexp(narrow(delayed(result, along, reach, lowest(x.dtype())), along, 0, length)).contiguous();
    }
    return result;
  };
  return in_float(*this, [&](const Tensor& x) { return along_axis("logcumsumexp", x, axis, by_doubling); });
}

std::pair<Tensor, Tensor> Tensor::cummax(int axis) const { return running_extreme("cummax", Op::kMax, *this, axis); }
std::pair<Tensor, Tensor> Tensor::cummin(int axis) const { return running_extreme("cummin", Op::kMin, *this, axis); }

}  // namespace gradine
