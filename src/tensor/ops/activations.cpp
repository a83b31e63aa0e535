// Activations. At a kink the gradient is the one that PyTorch picks.
#include <cmath>
#include <numbers>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// exp(-|x|), which cannot overflow. Unlike with `abs`, its gradient at 0 is that of the side that `positive` picks.
Tensor decay(const Tensor& x, const Tensor& positive) { return positive.where(-x, x).exp(); }

Tensor soft_ramp(const Tensor& x) {
  const Tensor positive = x >= 0;
  return positive.where(x, 0) + decay(x, positive).log1p();
}

Tensor exponential_unit(const Tensor& x, double alpha, double inner, double outer) {
  const Tensor positive = x > 0;
  return positive.where(x * outer, (positive.where(0, x) * inner).expm1() * (alpha * outer));
}

template <class Formula>
Tensor over_shifted(std::string_view op, const Tensor& x, const Axes& axes, OptionalDType dtype,
                    const Formula& formula) {
  if (dtype && !is_float(*dtype)) fail<TypeError>("{}: the dtype must be a float, not {}", op, name(*dtype));
  const std::vector<int> resolved = resolve_axes(op, axes, x.ndim());
  return in_float(x.cast(dtype.value_or(x.dtype())),
                  [&](const Tensor& wide) { return formula(wide - peak(wide, resolved), resolved); });
}

}  // namespace

Tensor Tensor::relu() const {
  if (!is_floating_point()) return maximum(0);
  const Tensor zero = primitive::constant(0, dtype());
  const Tensor result = maximum(zero);
  // The mask comes from the result, so that the input need not be stored for the gradient.
  return primitive::with_gradient_of(result, (result <= zero).where(zero, *this));
}

Tensor Tensor::relu6() const { return hardtanh(0, 6); }

Tensor Tensor::hardtanh(Scalar low, Scalar high) const {
  if (low.as<double>() > high.as<double>()) {
    fail<ValueError>("hardtanh: the lower bound {} is above the upper bound {}", low.as<double>(), high.as<double>());
  }
  return le(low).where(low, ge(high).where(high, *this));
}

Tensor Tensor::leaky_relu(double neg_slope) const { return gt(0).where(*this, *this * neg_slope); }

Tensor Tensor::sigmoid() const {
  return in_float(*this, [](const Tensor& x) {
    const Tensor positive = x >= 0;
    const Tensor small = decay(x, positive);
    return positive.where(1, small) / (1 + small);
  });
}

Tensor Tensor::logsigmoid() const {
  return in_float(*this, [](const Tensor& x) { return -soft_ramp(-x); });
}
Tensor Tensor::silu() const {
  return in_float(*this, [](const Tensor& x) { return x * x.sigmoid(); });
}
Tensor Tensor::mish() const {
  return in_float(*this, [](const Tensor& x) { return x * soft_ramp(x).tanh(); });
}
Tensor Tensor::hardswish() const {
  return in_float(*this, [](const Tensor& x) { return x * (x + 3).relu6() / 6; });
}
Tensor Tensor::softsign() const {
  return in_float(*this, [](const Tensor& x) { return x / (1 + x.abs()); });
}
Tensor Tensor::quick_gelu() const {
  return in_float(*this, [](const Tensor& x) { return x * (x * 1.702).sigmoid(); });
}

Tensor Tensor::gelu(Gelu approximate) const {
  return in_float(*this, [&](const Tensor& x) {
    if (approximate == Gelu::kExact) return x * 0.5 * (1 + (x * std::sqrt(0.5)).erf());
    const double scale = std::sqrt(2 / std::numbers::pi);
    return x * 0.5 * (1 + (x * (x * x * (0.044715 * scale) + scale)).tanh());
  });
}

Tensor Tensor::elu(double alpha) const {
  return in_float(*this, [&](const Tensor& x) { return exponential_unit(x, alpha, 1, 1); });
}

Tensor Tensor::celu(double alpha) const {
  if (alpha == 0) fail<ValueError>("celu: alpha must not be 0");
  return in_float(*this, [&](const Tensor& x) { return exponential_unit(x, alpha, 1 / alpha, 1); });
}

Tensor Tensor::selu(double alpha, double gamma) const {
  return in_float(*this, [&](const Tensor& x) { return exponential_unit(x, alpha, 1, gamma); });
}

Tensor Tensor::softplus(double beta) const {
  return in_float(*this, [&](const Tensor& x) { return beta == 1 ? soft_ramp(x) : soft_ramp(x * beta) / beta; });
}

Tensor Tensor::hardsigmoid(double alpha, double beta) const {
  if (alpha == 0) fail<ValueError>("hardsigmoid: alpha must not be 0");
  // In this order the kinks are exact, whether or not the multiplication fuses with the addition.
  return in_float(*this, [&](const Tensor& x) { return ((x + beta / alpha) * alpha).hardtanh(0, 1); });
}

Tensor Tensor::softmax(const Axes& axes, OptionalDType dtype) const {
  return over_shifted("softmax", *this, axes, dtype, [](const Tensor& shifted, const std::vector<int>& over) {
    const Tensor weights = shifted.exp();
    return weights * weights.sum(over, kKeepDim).reciprocal();
  });
}

Tensor Tensor::softmin(const Axes& axes, OptionalDType dtype) const {
  return cast(float_dtype(this->dtype())).neg().softmax(resolve_axes("softmin", axes, ndim()), dtype);
}

Tensor Tensor::log_softmax(const Axes& axes, OptionalDType dtype) const {
  return over_shifted("log_softmax", *this, axes, dtype, [](const Tensor& shifted, const std::vector<int>& over) {
    return shifted - shifted.exp().sum(over, kKeepDim).log();
  });
}

}  // namespace gradine
