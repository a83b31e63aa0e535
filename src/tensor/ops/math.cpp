// Mathematical functions of each element.
//
// `where` gives the branch that it drops a gradient of zero, and zero times an infinite slope is NaN. So a formula
// with branches either keeps each branch's input harmless or takes its gradient from a plainer formula.
#include <limits>
#include <numbers>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor float_function(Op code, const Tensor& x) { return primitive::apply(code, {x.cast(float_dtype(x.dtype()))}); }
Tensor rounding(Op code, const Tensor& x) { return x.is_floating_point() ? primitive::apply(code, {x}) : x.clone(); }

/// True for -0.0 too.
Tensor sign_bit(const Tensor& x) {
  if (!x.is_floating_point()) return x < 0;
  return (x.detach().bitcast(unsigned_dtype(x.element_size())) >> (8 * x.element_size() - 1)) != 0;
}

Tensor negate_where(const Tensor& condition, const Tensor& x) { return condition.where(-x, x); }

template <class Formula>
Tensor both_in_float(std::string_view op, const Tensor& x, const Operand& other, const Formula& formula) {
  const DType common = float_dtype(result_dtype(x, other));
  const Tensor b = as_tensor(other, working_dtype(common));
  broadcast_shapes(op, x.shape(), b.shape());
  return formula(x.cast(b.dtype()), b).cast(common);
}

/// The Taylor series, with the terms that |x| <= tan(pi / 8) needs.
Tensor small_atan(const Tensor& x) {
  const int terms = x.dtype() == DType::kFloat64 ? 22 : 10;
  const Tensor square = x * x;
  Tensor series = primitive::constant(1.0 / (2 * terms - 1), x.dtype());
  for (int term = terms - 2; term >= 0; --term) series = 1.0 / (2 * term + 1) - square * series;
  return x * series;
}

/// The angle of a point in the first quadrant, found by rotating it to within pi / 8 of the x axis.
Tensor quadrant_angle(const Tensor& y, const Tensor& x) {
  const Tensor steep = y > x * (std::numbers::sqrt2 + 1);
  const Tensor slanted = y > x * (std::numbers::sqrt2 - 1);
  const Tensor rest = small_atan(steep.where(-x, slanted.where(y - x, y)) / steep.where(y, slanted.where(y + x, x)));
  return steep.where(rest + std::numbers::pi / 2, slanted.where(rest + std::numbers::pi / 4, rest));
}

/// The angle that `angle_of` finds from x and the other leg of a right triangle whose hypotenuse is 1. Its slope at 1
/// and -1 is `edge_slope`, where the formula's own would be NaN.
template <class Angle>
Tensor in_unit_triangle(const Tensor& given, double edge_slope, const Angle& angle_of) {
  const auto angle = [&](const Tensor& x) { return angle_of(x, ((1 - x) * (1 + x)).sqrt()); };
  return in_float(given, [&](const Tensor& x) {
    const Tensor edge = x.abs() == 1;
    return primitive::with_gradient_of(angle(x), edge.where(edge.where(x, 0) * edge_slope, angle(edge.where(0, x))));
  });
}

/// Squaring exp(|x| / 2) overflows only where the result does.
Tensor careful_cosh(const Tensor& x) {
  const Tensor root = (x.abs() * 0.5).exp();
  return root * 0.5 * root + 0.5 / (root * root);
}

}  // namespace

Tensor Tensor::neg() const { return primitive::apply(dtype() == DType::kBool ? Op::kNot : Op::kNeg, {*this}); }
Tensor Tensor::logical_not() const { return primitive::apply(Op::kNot, {cast(DType::kBool)}); }

Tensor Tensor::bitwise_not() const {
  if (is_floating_point()) fail<TypeError>("bitwise_not: needs integers or bools, not {}", name(dtype()));
  return primitive::apply(Op::kNot, {*this});
}

Tensor Tensor::abs() const {
  if (is_floating_point()) return primitive::apply(Op::kAbs, {*this});
  return dtype() == DType::kBool || is_unsigned(dtype()) ? clone() : negate_where(*this < 0, *this);
}

Tensor Tensor::sign() const {
  const Tensor value = gt(0).cast(dtype()) - lt(0).cast(dtype());
  return is_floating_point() ? primitive::with_gradient_of(value, floor()) : value;
}

Tensor Tensor::square() const { return *this * *this; }
Tensor Tensor::reciprocal() const { return 1 / *this; }
Tensor Tensor::sqrt() const { return float_function(Op::kSqrt, *this); }
Tensor Tensor::rsqrt() const {
  return in_float(*this, [](const Tensor& x) { return 1 / x.sqrt(); });
}
Tensor Tensor::floor() const { return rounding(Op::kFloor, cast(result_dtype(*this, 0))); }
Tensor Tensor::ceil() const { return is_floating_point() ? -neg().floor() : floor(); }
Tensor Tensor::trunc() const { return rounding(Op::kTrunc, *this); }
Tensor Tensor::round() const { return float_function(Op::kRound, *this); }
Tensor Tensor::exp() const { return float_function(Op::kExp, *this); }
Tensor Tensor::exp2() const { return float_function(Op::kExp2, *this); }
Tensor Tensor::log() const { return float_function(Op::kLog, *this); }
Tensor Tensor::log2() const { return float_function(Op::kLog2, *this); }
Tensor Tensor::sin() const { return float_function(Op::kSin, *this); }
Tensor Tensor::cos() const { return float_function(Op::kCos, *this); }
Tensor Tensor::tanh() const { return float_function(Op::kTanh, *this); }
Tensor Tensor::erf() const { return float_function(Op::kErf, *this); }

Tensor Tensor::log10() const {
  return in_float(*this, [](const Tensor& x) { return x.log2() / (std::numbers::ln10 / std::numbers::ln2); });
}

Tensor Tensor::expm1() const {
  return in_float(*this, [](const Tensor& x) {
    const Tensor power = x.exp();
    return primitive::with_gradient_of((x * 0.5).tanh() * (power + 1), power);
  });
}

Tensor Tensor::log1p() const {
  return in_float(*this, [](const Tensor& x) {
    const Tensor sum = x + 1;
    const Tensor rough = sum.log();
    const Tensor kept = sum - 1;  // what the addition left of x
    return primitive::with_gradient_of((kept == 0).where(x, (kept == x).where(rough, rough * (x / kept))), rough);
  });
}

Tensor Tensor::tan() const {
  return in_float(*this, [](const Tensor& x) { return x.sin() / x.cos(); });
}
Tensor Tensor::atan() const { return atan2(1); }
Tensor Tensor::asin() const {
  return in_unit_triangle(*this, kInfinity, [](const Tensor& x, const Tensor& leg) { return x.atan2(leg); });
}
Tensor Tensor::acos() const {
  return in_unit_triangle(*this, -kInfinity, [](const Tensor& x, const Tensor& leg) { return leg.atan2(x); });
}

Tensor Tensor::atan2(const Operand& other) const {
  return both_in_float("atan2", *this, other, [](const Tensor& y, const Tensor& x) {
    const Tensor below = sign_bit(y);
    const Tensor left = sign_bit(x);
    const Tensor infinite = y.isinf() & x.isinf();
    const Tensor origin = (y == 0) & (x == 0);
    const Tensor angle = quadrant_angle(infinite.where(1, origin.where(0, negate_where(below, y))),
                                        (infinite | origin).where(1, negate_where(left, x)));
    return negate_where(below, left.where(std::numbers::pi - angle, angle));
  });
}

Tensor Tensor::sinh() const {
  return in_float(*this, [](const Tensor& x) {
    return primitive::with_gradient_of(x.tanh() * careful_cosh(x), (x.exp() - (-x).exp()) * 0.5);
  });
}

Tensor Tensor::cosh() const {
  return in_float(*this, [](const Tensor& x) {
    return primitive::with_gradient_of(careful_cosh(x), (x.exp() + (-x).exp()) * 0.5);
  });
}

Tensor Tensor::asinh() const {
  return in_float(*this, [](const Tensor& x) {
    const Tensor negative = x < 0;
    const Tensor size = negate_where(negative, x);
    const Tensor is_huge = size > 1e9;  // adding 1 to its square changes nothing, and the square may overflow
    const Tensor modest = is_huge.where(0, size);
    const Tensor square = modest * modest;
    return negate_where(negative, is_huge.where(is_huge.where(size, 1).log() + std::numbers::ln2,
                                                (modest + square / (1 + (1 + square).sqrt())).log1p()));
  });
}

Tensor Tensor::acosh() const {
  return in_float(*this, [](const Tensor& x) { return ((x - 1) * 0.5).sqrt().asinh() * 2; });
}
Tensor Tensor::atanh() const {
  return in_float(*this, [](const Tensor& x) { return (x.log1p() - (-x).log1p()) * 0.5; });
}

Tensor Tensor::copysign(const Operand& other) const {
  const Tensor sign_source = other.is_number() ? as_tensor(other, DType::kFloat32) : other.tensor();
  broadcast_shapes("copysign", shape(), sign_source.shape());
  return negate_where(sign_bit(sign_source), cast(result_dtype(*this, other)).abs());
}

Tensor Tensor::logaddexp(const Operand& other) const {
  return both_in_float("logaddexp", *this, other, [](const Tensor& a, const Tensor& b) {
    const Tensor first_wins = a > b;
    const Tensor high = first_wins.where(a, b);
    const Tensor gap = ((a == b) & a.isinf()).where(0, first_wins.where(b, a) - high);
    return high + gap.exp().log1p();
  });
}

Tensor Tensor::isnan() const { return ne(*this); }
Tensor Tensor::isfinite() const { return cast(working_dtype(dtype())).abs() < kInfinity; }

Tensor Tensor::isinf(bool detect_positive, bool detect_negative) const {
  if (!is_floating_point() || (!detect_positive && !detect_negative)) return zeros_like(DType::kBool);
  const Tensor x = cast(working_dtype(dtype()));
  return detect_positive && detect_negative ? x.abs() == kInfinity : x == (detect_positive ? kInfinity : -kInfinity);
}

}  // namespace gradine
