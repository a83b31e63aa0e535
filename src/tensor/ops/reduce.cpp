// Reductions.
#include <cmath>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

Tensor extreme(std::string_view op, Op combine, const Tensor& x, const Axes& axes, bool keepdim) {
  const std::vector<int> resolved = resolve_axes(op, axes, x.ndim());
  if (count_over(x.shape(), resolved) == 0)
    fail<IndexError>("{}: an empty axis of {} has no such element", op, to_string(x.shape()));
  return reduced(combine, x, resolved, keepdim);
}

Tensor first_extreme(std::string_view op, Op combine, const Tensor& x, std::optional<int> axis, bool keepdim) {
  const int along = resolve_axis(op, axis.value_or(0), x.ndim());
  if (!axis || x.ndim() == 0)
    return reshaped(first_extreme(op, combine, x.flatten(), 0, false), Shape(keepdim ? x.ndim() : 0, 1));
  const DType dtype = fits(x.size(along).max(), DType::kInt32) ? DType::kInt32 : DType::kInt64;
  const Tensor position = positions(x.size(along), along, x.ndim()).cast(dtype);
  return reduced(Op::kMin, matches(x, extreme(op, combine, x, along, kKeepDim)).where(position, highest(dtype)),
                 {along}, keepdim);
}

/// The dtype in which statistics of `x` are summed.
DType statistics_dtype(const Tensor& x) { return accumulator_dtype(float_dtype(x.dtype())); }

/// The variance and the mean, in the dtype of statistics.
std::pair<Tensor, Tensor> moments(std::string_view op, const Tensor& x, const Axes& axes, bool keepdim,
                                  double correction) {
  const std::vector<int> over = resolve_axes(op, axes, x.ndim());
  const Tensor wide = x.cast(statistics_dtype(x));
  const Dim count = count_over(x.shape(), over);
  const Tensor freedom =
      count.is_symbolic()
          ? (as_tensor(count, wide.dtype()) - correction).maximum(0)
          : primitive::constant(std::max(static_cast<double>(count.value()) - correction, 0.0), wide.dtype());
  const Tensor mean = wide.mean(over, kKeepDim);
  // Squares about a fixed centre need no second pass over `x` for their gradient. The drift of the mean from that
  // centre is zero, and only makes the higher derivatives right.
  const Tensor centre = mean.detach();
  const Tensor squares = reduced(Op::kAdd, (wide - centre).square(), over, kKeepDim);
  const Tensor variance = primitive::with_gradient_of(squares, squares - (mean - centre).square() * count) / freedom;
  const Shape shape = keepdim ? mean.shape() : without_axes(x.shape(), over);
  return {reshaped(variance, shape), reshaped(mean, shape)};
}

/// x to the power of 1 / p, with a gradient of 0 at 0 instead of an infinite one.
Tensor root(const Tensor& x, double p) {
  const Tensor zero = x == 0;
  return zero.where(0, zero.where(1, x).pow(1 / p));
}

}  // namespace

Tensor Tensor::sum(const Axes& axes, bool keepdim, OptionalDType dtype) const {
  const Tensor wide = cast(dtype.value_or(accumulator_dtype(this->dtype())));
  const Tensor total = reduced(Op::kAdd, wide, resolve_axes("sum", axes, ndim()), keepdim);
  return !dtype && is_floating_point() ? total.cast(this->dtype()) : total;
}

Tensor Tensor::prod(const Axes& axes, bool keepdim, OptionalDType dtype) const {
  const Tensor wide = cast(dtype.value_or(is_floating_point() ? working_dtype(this->dtype()) : this->dtype()));
  return reduced(Op::kMul, wide, resolve_axes("prod", axes, ndim()), keepdim).cast(dtype.value_or(this->dtype()));
}

Tensor Tensor::mean(const Axes& axes, bool keepdim) const {
  const std::vector<int> over = resolve_axes("mean", axes, ndim());
  const Tensor total = reduced(Op::kAdd, cast(statistics_dtype(*this)), over, keepdim);
  return (total / count_over(shape(), over)).cast(float_dtype(dtype()));
}

Tensor Tensor::max(const Axes& axes, bool keepdim) const { return extreme("max", Op::kMax, *this, axes, keepdim); }
Tensor Tensor::min(const Axes& axes, bool keepdim) const { return extreme("min", Op::kMin, *this, axes, keepdim); }
Tensor Tensor::any(const Axes& axes, bool keepdim) const {
  return reduced(Op::kOr, cast(DType::kBool), resolve_axes("any", axes, ndim()), keepdim);
}
Tensor Tensor::all(const Axes& axes, bool keepdim) const {
  return reduced(Op::kAnd, cast(DType::kBool), resolve_axes("all", axes, ndim()), keepdim);
}
Tensor Tensor::argmax(std::optional<int> axis, bool keepdim) const {
  return first_extreme("argmax", Op::kMax, *this, axis, keepdim);
}
Tensor Tensor::argmin(std::optional<int> axis, bool keepdim) const {
  return first_extreme("argmin", Op::kMin, *this, axis, keepdim);
}

Tensor Tensor::logsumexp(const Axes& axes, bool keepdim) const {
  const std::vector<int> over = resolve_axes("logsumexp", axes, ndim());
  return in_float(*this, [&](const Tensor& x) {
    const Tensor shift = finite_or_zero(peak(x, over));  // a row of -inf must not become NaN
    const Tensor result = (x - shift).exp().sum(over, kKeepDim).log() + shift;
    return keepdim ? result : result.squeeze(over);
  });
}

Tensor Tensor::var(const Axes& axes, bool keepdim, double correction) const {
  return moments("var", *this, axes, keepdim, correction).first.cast(float_dtype(dtype()));
}

Tensor Tensor::std(const Axes& axes, bool keepdim, double correction) const {
  return root(moments("std", *this, axes, keepdim, correction).first, 2).cast(float_dtype(dtype()));
}

std::pair<Tensor, Tensor> Tensor::var_mean(const Axes& axes, bool keepdim, double correction) const {
  const auto [variance, average] = moments("var_mean", *this, axes, keepdim, correction);
  return {variance.cast(float_dtype(dtype())), average.cast(float_dtype(dtype()))};
}

std::pair<Tensor, Tensor> Tensor::std_mean(const Axes& axes, bool keepdim, double correction) const {
  const auto [variance, average] = moments("std_mean", *this, axes, keepdim, correction);
  return {root(variance, 2).cast(float_dtype(dtype())), average.cast(float_dtype(dtype()))};
}

Tensor Tensor::norm(double p, const Axes& axes, bool keepdim) const {
  const std::vector<int> over = resolve_axes("norm", axes, ndim());
  return in_float(*this, [&](const Tensor& x) {
    if (std::isinf(p)) return extreme("norm", p > 0 ? Op::kMax : Op::kMin, x.abs(), over, keepdim);
    if (p == 0) return (x != 0).sum(over, keepdim, x.dtype());
    if (p == 1) return x.abs().sum(over, keepdim);
    if (p == 2) return root(x.square().sum(over, keepdim), 2);
    if (p < 0) return x.abs().pow(p).sum(over, keepdim).pow(1 / p);
    return root(root(x.abs(), 1 / p).sum(over, keepdim), p);
  });
}

}  // namespace gradine
