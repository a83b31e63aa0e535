// Elementwise ops on two or more operands.
#include <cmath>
#include <limits>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// Whether `operand` is a number that the integer `dtype` would wrap.
bool overflows(const Operand& operand, DType dtype) {
  return operand.is_number() && is_int(dtype) && !fits(operand.number(), dtype);
}

/// Two operands in the dtype that the op is carried out in, which is wider than `dtype` where a number needs that.
struct Pair {
  Pair(const Tensor& x, const Operand& other, bool reverse, DType dtype)
      : dtype(dtype), a(x.cast(carrier(other, dtype))), b(as_tensor(other, a.dtype())) {
    if (reverse) std::swap(a, b);
  }
  Pair(const Tensor& x, const Operand& other, bool reverse = false) : Pair(x, other, reverse, result_dtype(x, other)) {}

  static DType carrier(const Operand& other, DType dtype) {
    if (is_float(dtype) && !other.is_tensor()) return working_dtype(dtype);
    return overflows(other, dtype) && itemsize(dtype) < 8 ? DType::kInt64 : dtype;
  }

  Tensor apply(std::string_view op, Op code) const { return elementwise(op, code, {a, b}).cast(dtype); }
  Tensor apply(std::string_view op, Op code, Op for_bools) const {
    return apply(op, dtype == DType::kBool ? for_bools : code);
  }

  DType dtype;
  Tensor a;
  Tensor b;
};

/// Bools are divided as floats.
DType division_dtype(const Tensor& x, const Operand& other) {
  const DType dtype = result_dtype(x, other);
  return dtype == DType::kBool ? float_dtype(dtype) : dtype;
}

/// Bools have no order or shifts of their own.
DType numeric_dtype(const Tensor& x, const Operand& other) {
  const DType dtype = result_dtype(x, other);
  return dtype == DType::kBool ? DType::kUInt8 : dtype;
}

Tensor bitwise(std::string_view op, Op code, const Tensor& x, const Operand& other, bool reverse) {
  const DType dtype = code == Op::kShl || code == Op::kShr ? numeric_dtype(x, other) : result_dtype(x, other);
  if (is_float(dtype)) {
    fail<TypeError>("{}: needs integers or bools of a common dtype, not {} and {}", op, name(x.dtype()),
                    name(natural_dtype(other)));
  }
  return Pair(x, other, reverse, dtype).apply(op, code);
}

Tensor compare(std::string_view op, Op code, const Tensor& x, const Operand& other, bool reverse = false) {
  DType dtype = code == Op::kLess || code == Op::kLessEqual ? numeric_dtype(x, other) : result_dtype(x, other);
  if (overflows(other, dtype)) {  // every element is on the same side of it
    const double beyond = other.number().as<double>() * std::numeric_limits<double>::infinity();
    return compare(op, code, x.cast(DType::kFloat32), beyond, reverse);
  }
  if (other.is_symbolic() && is_int(dtype) && itemsize(dtype) < 4) dtype = DType::kInt64;
  const Tensor a = x.cast(dtype);
  const Tensor b = as_tensor(other, dtype);
  return elementwise(op, code, {reverse ? b : a, reverse ? a : b});
}

/// Whether truncating division, which left `remainder`, rounded up.
Tensor rounded_up(const Tensor& remainder, const Tensor& divisor) {
  return (remainder != 0) & ((remainder < 0) != (divisor < 0));
}

/// Flooring the rounded quotient would make 1 // 0.1 come out as 10.
Tensor floor_divide_floats(const Tensor& a, const Tensor& b) {
  const Tensor remainder = elementwise("div", Op::kRem, {a, b});
  const Tensor exact = ((a - remainder) / b).round() - rounded_up(remainder, b).cast(a.dtype());
  const Tensor rough = (a / b).floor();
  return primitive::with_gradient_of((b == 0).where(rough, exact), rough);
}

Tensor power_by_squaring(Tensor base, uint64_t exponent) {
  Tensor result = base.ones_like();
  for (; exponent > 0; exponent >>= 1) {
    if (exponent & 1) result = result * base;
    if (exponent > 1) base = base * base;
  }
  return result;
}

Tensor integer_power(const Tensor& base, const Tensor& exponent) {
  const bool is_signed = !is_unsigned(base.dtype());
  Tensor result = primitive::constant(1, base.dtype());
  Tensor factor = base;
  for (int bit = 0; bit < 8 * base.element_size() - (is_signed ? 1 : 0); ++bit) {
    result = (((exponent >> bit) & 1) != 0).where(result * factor, result);
    factor = factor * factor;
  }
  return is_signed ? ((exponent < 0) & (base.abs() != 1)).where(0, result) : result;
}

Tensor float_power(const Tensor& base, double exponent) {
  if (exponent == 1) return base.clone();
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 0.5) return base.sqrt();
  if (exponent == -0.5) return base.rsqrt();
  if (exponent == -1) return base.reciprocal();
  if (exponent == -2) return base.reciprocal().square();
  return primitive::apply(Op::kPow, {base, primitive::constant(exponent, base.dtype())});
}

/// Unlike with `maximum`, an element that equals its bound keeps the whole gradient.
Tensor bounded(const Tensor& x, const Operand& bound, bool from_above) {
  const Tensor outside = from_above ? x.gt(bound) : x.lt(bound);
  const bool may_be_nan =
      bound.is_tensor() ? bound.tensor().is_floating_point() : std::isnan(bound.number().as<double>());
  return (may_be_nan ? outside | bound.tensor().isnan() : outside).where(bound, x);
}

}  // namespace

Tensor Tensor::add(const Operand& other, bool reverse) const {
  return Pair(*this, other, reverse).apply("add", Op::kAdd, Op::kOr);
}
Tensor Tensor::sub(const Operand& other, bool reverse) const {
  return Pair(*this, other, reverse).apply("sub", Op::kSub, Op::kXor);
}
Tensor Tensor::mul(const Operand& other, bool reverse) const {
  return Pair(*this, other, reverse).apply("mul", Op::kMul, Op::kAnd);
}
Tensor Tensor::maximum(const Operand& other) const { return Pair(*this, other).apply("maximum", Op::kMax, Op::kOr); }
Tensor Tensor::minimum(const Operand& other) const { return Pair(*this, other).apply("minimum", Op::kMin, Op::kAnd); }

Tensor Tensor::div(const Operand& other, bool reverse, Rounding rounding) const {
  const DType common = division_dtype(*this, other);
  if (rounding == Rounding::kNone) return Pair(*this, other, reverse, float_dtype(common)).apply("div", Op::kDiv);
  if (is_int(common))
    return Pair(*this, other, reverse, common).apply("div", rounding == Rounding::kFloor ? Op::kFloorDiv : Op::kDiv);
  const Pair pair(*this, other, reverse, working_dtype(common));
  return (rounding == Rounding::kFloor ? floor_divide_floats(pair.a, pair.b) : pair.apply("div", Op::kDiv).trunc())
      .cast(common);
}

Tensor Tensor::mod(const Operand& other, bool reverse) const {
  const Pair pair(*this, other, reverse, division_dtype(*this, other));
  if (is_int(pair.dtype)) return pair.apply("mod", Op::kMod);
  const Tensor remainder = elementwise("mod", Op::kRem, {pair.a, pair.b});
  return rounded_up(remainder, pair.b).where(remainder + pair.b, remainder).cast(pair.dtype);
}

Tensor Tensor::fmod(const Operand& other) const {
  return Pair(*this, other, false, division_dtype(*this, other)).apply("fmod", Op::kRem);
}

Tensor Tensor::pow(const Operand& other, bool reverse) const {
  const DType common = result_dtype(*this, other);
  if (common == DType::kBool) {
    const Pair pair(*this, other, reverse);
    return elementwise("pow", Op::kOr, {pair.a, pair.b.logical_not()});
  }
  if (other.is_number() && !reverse) {
    const double exponent = other.number().as<double>();
    if (is_float(common)) return float_power(cast(working_dtype(common)), exponent).cast(common);
    if (exponent < 0)
      fail<ValueError>("pow: cannot raise {} to the negative power {}; cast it to a float", name(common), exponent);
    return power_by_squaring(cast(common), other.number().as<uint64_t>());
  }
  const Pair pair(*this, other, reverse, common);
  if (is_float(common)) return pair.apply("pow", Op::kPow);
  broadcast_shapes("pow", pair.a.shape(), pair.b.shape());
  return integer_power(pair.a, pair.b).cast(common);
}

Tensor Tensor::bitwise_and(const Operand& other, bool reverse) const {
  return bitwise("bitwise_and", Op::kAnd, *this, other, reverse);
}
Tensor Tensor::bitwise_or(const Operand& other, bool reverse) const {
  return bitwise("bitwise_or", Op::kOr, *this, other, reverse);
}
Tensor Tensor::bitwise_xor(const Operand& other, bool reverse) const {
  return bitwise("bitwise_xor", Op::kXor, *this, other, reverse);
}
Tensor Tensor::lshift(const Operand& other, bool reverse) const {
  return bitwise("lshift", Op::kShl, *this, other, reverse);
}
Tensor Tensor::rshift(const Operand& other, bool reverse) const {
  return bitwise("rshift", Op::kShr, *this, other, reverse);
}

Tensor Tensor::eq(const Operand& other) const { return compare("eq", Op::kEqual, *this, other); }
Tensor Tensor::ne(const Operand& other) const { return compare("ne", Op::kNotEqual, *this, other); }
Tensor Tensor::lt(const Operand& other) const { return compare("lt", Op::kLess, *this, other); }
Tensor Tensor::le(const Operand& other) const { return compare("le", Op::kLessEqual, *this, other); }
Tensor Tensor::gt(const Operand& other) const { return compare("gt", Op::kLess, *this, other, true); }
Tensor Tensor::ge(const Operand& other) const { return compare("ge", Op::kLessEqual, *this, other, true); }

Tensor Tensor::where(const Operand& if_true, const Operand& if_false) const {
  const DType common = result_dtype(if_true, if_false);
  return elementwise("where", Op::kWhere,
                     {cast(DType::kBool), as_tensor(if_true, common), as_tensor(if_false, common)});
}

Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  broadcast_shapes("masked_fill", shape(), mask.shape());
  return mask.where(value, *this);
}

Tensor Tensor::lerp(const Tensor& end, const Operand& weight) const {
  const DType ends = promote(dtype(), end.dtype());
  const DType common = result_dtype(primitive::constant(0, ends), weight);
  const Tensor part = as_tensor(weight, working_dtype(common));
  broadcast_shapes("lerp", broadcast_shapes("lerp", shape(), end.shape()), part.shape());
  const Tensor from = cast(part.dtype());
  const Tensor to = end.cast(part.dtype());
  const Tensor distance = to - from;
  // Starting from the nearer end makes both ends exact.
  const Tensor result = (part < 0.5).where(from + distance * part, to - distance * (1 - part));
  const bool blends_pixels = ends == DType::kUInt8 && weight.is_tensor();
  return blends_pixels ? result.round().cast(ends) : result.cast(common);
}

Tensor Tensor::clamp(const std::optional<Operand>& low, const std::optional<Operand>& high) const {
  if (!low && !high) fail<ValueError>("clamp: needs a lower bound, an upper bound or both");
  const Tensor raised = low ? bounded(*this, *low, false) : *this;
  return high ? bounded(raised, *high, true) : raised;
}

Tensor Tensor::isclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  broadcast_shapes("isclose", shape(), other.shape());
  const DType working = working_dtype(promote(dtype(), other.dtype()));
  const Tensor error = (cast(working) - other.cast(working)).abs();
  const Tensor close = (*this == other) | (error.isfinite() & (error <= other.cast(working).abs() * rtol + atol));
  return equal_nan ? close | (isnan() & other.isnan()) : close;
}

Tensor Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return isclose(other, rtol, atol, equal_nan).all();
}

}  // namespace gradine
