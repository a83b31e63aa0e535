// Sorting, and what is built on it.
#include <bit>
#include <limits>

#include "support/arithmetic.h"
#include "tensor/ops/common.h"
#include "tensor/sort.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// Unsigned integers in the order of `x`, where both zeros are equal and NaN is the largest.
Tensor order_keys(const Tensor& x) {
  const DType dtype = unsigned_dtype(x.element_size());
  const Tensor bits = x.detach().bitcast(dtype);
  if (x.dtype() == DType::kBool || is_unsigned(x.dtype())) return bits;
  const uint64_t sign = uint64_t{1} << (8 * x.element_size() - 1);
  if (!x.is_floating_point()) return bits ^ sign;
  return x.isnan().where(highest(dtype), (x < 0).where(~bits, bits | sign));
}

/// Keys that are largest for the elements that a descending or an ascending sort puts first.
Tensor priorities(const Tensor& x, bool descending) { return descending ? order_keys(x) : ~order_keys(x); }

/// A value that no other comes after.
Scalar last_value(DType dtype, bool descending) {
  if (descending) return lowest(dtype);
  return is_float(dtype) ? Scalar(std::numeric_limits<double>::quiet_NaN()) : highest(dtype);
}

/// Positions below `length`, as int32 if they fit.
Tensor as_indices(const Tensor& order, const Dim& length) {
  return fits(length.max(), DType::kInt32) ? order.cast(DType::kInt32) : order;
}

Tensor sorted_positions(std::string_view op, const Tensor& x, int axis, bool descending) {
  axis = resolve_axis(op, axis, x.ndim());
  if (x.ndim() == 0) return x.zeros_like(DType::kInt32);
  return as_indices(primitive::argsort(priorities(x, !descending), axis), x.size(axis));
}

/// The elements, or the blocks, at `columns` of each row of `x`. They are in range, so they need no check.
Tensor picked(const Tensor& x, const Tensor& columns) {
  const Shape shape = with_size(x.shape(), 1, columns.size(1));
  std::vector<Tensor> indices{positions(shape[0], 0, x.ndim()), x.ndim() == 2 ? columns : columns.unsqueeze(2)};
  if (x.ndim() == 3) indices.push_back(positions(shape[2], 2, 3));
  for (Tensor& index : indices) index = index.expand(shape);
  return primitive::gather(x, indices);
}

/// The first `k` columns of a stable argsort of each row.
///
/// They all lie in the k blocks whose own first elements rank first, because an element of any other block has k ahead
/// of it. That leaves two such problems, whose lengths are about the geometric mean of k and this one's.
Tensor leading_columns(const Tensor& rows, int64_t k, bool descending) {
  constexpr int64_t kShortRow = 32;
  constexpr int64_t kLeastRatio = 12;  // of the length to k, for the two to be less work than a sort
  const int64_t length = rows.size(1).max();
  if (k == 0 || length <= kShortRow || length / k < kLeastRatio)
    return narrow(primitive::argsort(priorities(rows, !descending), 1), 1, 0, k);

  const int shift = std::bit_width(static_cast<uint64_t>(length / k)) / 2;
  const int64_t block = int64_t{1} << shift;
  const int64_t blocks = internal::ceil_divide(length, block);
  // The padding loses every tie, so it is never chosen.
  const Tensor whole = rows.pad(DimPairs{{0, 0}, {0, Dim(blocks * block) - rows.size(1)}}, PadMode::kConstant,
                                last_value(rows.dtype(), descending))
                           .unflatten(1, {blocks, block});
  const Tensor ranked = leading_columns(priorities(whole, descending).max(2), k, true);
  // The blocks go back into their own order, which is that of ties.
  const Tensor chosen = picked(ranked, primitive::argsort(order_keys(as_indices(ranked, blocks)), 1)).contiguous();
  const Tensor candidates = priorities(picked(whole, chosen), descending).flatten(1, 2).contiguous();
  const Tensor among = leading_columns(candidates, k, true);
  return picked(chosen, among >> shift) * block + (among & (block - 1));
}

}  // namespace

Tensor Tensor::argsort(int axis, bool descending) const { return sorted_positions("argsort", *this, axis, descending); }

std::pair<Tensor, Tensor> Tensor::sort(int axis, bool descending) const {
  const Tensor order = sorted_positions("sort", *this, axis, descending);
  return {gather(axis, order), order};
}

std::pair<Tensor, Tensor> Tensor::topk(int64_t k, int axis, bool largest) const {
  axis = resolve_axis("topk", axis, ndim());
  if (k < 0 || !holds_at_most(k, ndim() == 0 ? 1 : size(axis))) {
    fail<ValueError>("topk: cannot take {} elements along axis {} of {}", k, axis, to_string(shape()));
  }
  if (ndim() == 0) return sort();
  const Tensor lines = move_axis(detach(), axis, ndim() - 1);
  const Tensor rows = reshaped(lines, {count_over(lines.shape(), axis_range(0, ndim() - 1)), size(axis)});
  const Tensor columns = reshaped(leading_columns(rows, k, largest), with_size(lines.shape(), ndim() - 1, k));
  const Tensor best = as_indices(move_axis(columns, ndim() - 1, axis), size(axis));
  return {gather(axis, best), best};
}

Tensor Tensor::median() const {
  if (numel() == 0) return full({}, std::numeric_limits<double>::quiet_NaN(), float_dtype(dtype()), device());
  const Tensor middle = flatten().median(0).first;
  if (!is_floating_point()) return middle;
  const Tensor ties = (*this == middle) | isnan();  // they share the gradient
  return primitive::with_gradient_of(middle, ties.where(*this, 0).sum() / ties.sum());
}

std::pair<Tensor, Tensor> Tensor::median(int axis, bool keepdim) const {
  axis = resolve_axis("median", axis, ndim());
  if (ndim() == 0) return sort();
  if (size(axis) == 0) fail<IndexError>("median: axis {} of {} is empty", axis, to_string(shape()));
  Tensor middle = narrow(argsort(axis), axis, (size(axis) - 1) / 2, 1);
  if (is_floating_point()) middle = isnan().any(axis, kKeepDim).where(isnan().argmax(axis, kKeepDim), middle);
  const Tensor values = gather(axis, middle);
  return keepdim ? std::pair(values, middle) : std::pair(values.squeeze(axis), middle.squeeze(axis));
}

Tensor Tensor::searchsorted(const Operand& values, bool right) const {
  check_rank("searchsorted", *this, 1);
  const DType common =
      values.is_tensor() || is_floating_point() ? result_dtype(*this, values) : promote(dtype(), natural_dtype(values));
  const Tensor wanted = order_keys(as_tensor(values, common));
  if (ndim() > 1 && (wanted.ndim() != ndim() || with_size(wanted.shape(), ndim() - 1, size(-1)) != shape())) {
    fail<ValueError>("searchsorted: {} and {} must agree apart from the last axis", to_string(shape()),
                     to_string(wanted.shape()));
  }
  const Tensor keys = order_keys(cast(common));
  const int64_t length = size(-1).value();
  // A binary search that settles one bit of each answer at a time.
  Tensor count = zeros(wanted.shape(), DType::kInt64, device());
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length))); step > 0; step /= 2) {
    const Tensor candidate = (count + step).minimum(length);
    const Tensor last = ndim() == 1 ? take(keys, 0, candidate - 1) : keys.gather(-1, candidate - 1);
    count = (right ? last <= wanted : last < wanted).where(candidate, count);
  }
  return fits(length, DType::kInt32) ? count.cast(DType::kInt32) : count;
}

}  // namespace gradine
