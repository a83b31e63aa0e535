// Sorting, and what is built on it.
#include <bit>
#include <limits>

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

Tensor sorted_positions(std::string_view op, const Tensor& x, int axis, bool descending) {
  axis = resolve_axis(op, axis, x.ndim());
  if (x.ndim() == 0) return x.zeros_like(DType::kInt32);
  const Tensor keys = order_keys(x);
  const Tensor order = primitive::argsort(descending ? ~keys : keys, axis);
  return fits(x.size(axis).max(), DType::kInt32) ? order.cast(DType::kInt32) : order;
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
  const Tensor best = narrow(argsort(axis, largest), axis, 0, k);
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
