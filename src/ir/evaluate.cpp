#include "ir/evaluate.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/float_format.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value wrap(uint64_t bits, DType dtype) {
  if (dtype == DType::kBool) return {static_cast<int64_t>(bits & 1U)};
  const int spare = 64 - 8 * itemsize(dtype);
  bits <<= spare;
  return {is_unsigned(dtype) ? static_cast<int64_t>(bits >> spare) : static_cast<int64_t>(bits) >> spare};
}

/// Like PyTorch, this reaches the narrow floats through float32.
Value rounded(double real, DType dtype) {
  if (dtype == DType::kFloat64) return Value::of(real);
  const auto single = static_cast<float>(real);
  return Value::of(dtype == DType::kFloat32 ? single : widen(narrow(single, dtype), dtype));
}

Value saturate(double real, DType dtype) {
  if (std::isnan(real)) return {0};
  if (dtype == DType::kUInt64) {
    return {real >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(std::max(real, 0.0)))};
  }
  const Bounds limits = bounds_of(dtype);
  if (real >= static_cast<double>(limits.max)) return {limits.max};
  return {real <= static_cast<double>(limits.min) ? limits.min : static_cast<int64_t>(real)};
}

template <class T>
bool compare(Op op, T a, T b) {
  if (op == Op::kLess) return a < b;
  if (op == Op::kLessEqual) return a <= b;
  return (a == b) == (op == Op::kEqual);
}

double float_op(Op op, double a, double b, double c) {
  switch (op) {
    case Op::kNeg: return -a;
    case Op::kAbs: return std::fabs(a);
    case Op::kSqrt: return std::sqrt(a);
    case Op::kFloor: return std::floor(a);
    case Op::kTrunc: return std::trunc(a);
    case Op::kRound: return std::nearbyint(a);
    case Op::kExp: return std::exp(a);
    case Op::kExp2: return std::exp2(a);
    case Op::kLog: return std::log(a);
    case Op::kLog2: return std::log2(a);
    case Op::kSin: return std::sin(a);
    case Op::kCos: return std::cos(a);
    case Op::kTanh: return std::tanh(a);
    case Op::kErf: return std::erf(a);
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kDiv: return a / b;
    case Op::kRem: return std::fmod(a, b);
    case Op::kMax: return a > b || std::isnan(a) ? a : b;
    case Op::kMin: return a < b || std::isnan(a) ? a : b;
    case Op::kPow: return std::pow(a, b);
    case Op::kFma: return std::fma(a, b, c);
    default: fail("{} is not defined for floats", info(op).name);
  }
}

uint64_t divide(Op op, uint64_t a, uint64_t b, bool is_signed) {
  const bool quotient = op == Op::kDiv || op == Op::kFloorDiv;
  if (b == 0) return quotient ? 0 : a;
  if (!is_signed) return quotient ? a / b : a % b;
  const auto x = static_cast<int64_t>(a);
  const auto y = static_cast<int64_t>(b);
  if (y == -1) return quotient ? -a : 0;
  if (op == Op::kDiv || op == Op::kRem) return static_cast<uint64_t>(quotient ? x / y : x % y);
  return static_cast<uint64_t>(quotient ? floor_divide(x, y) : floor_modulo(x, y));
}

uint64_t integer_op(Op op, uint64_t a, uint64_t b, DType dtype) {
  const bool is_signed = !is_unsigned(dtype);
  const bool less = is_signed ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
  switch (op) {
    case Op::kNeg: return -a;
    case Op::kNot: return ~a;
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kDiv:
    case Op::kRem:
    case Op::kFloorDiv:
    case Op::kMod: return divide(op, a, b, is_signed);
    case Op::kMax: return less ? b : a;
    case Op::kMin: return less ? a : b;
    case Op::kAnd: return a & b;
    case Op::kOr: return a | b;
    case Op::kXor: return a ^ b;
    case Op::kDotPairs: {
      const auto half = [](uint64_t word, unsigned shift) { return int64_t{static_cast<int16_t>(word >> shift)}; };
      return static_cast<uint64_t>(half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16));
    }
    case Op::kShl: return b < 64 ? a << b : 0;
    case Op::kShr:
      if (is_signed) return static_cast<uint64_t>(static_cast<int64_t>(a) >> std::min<uint64_t>(b, 63));
      return b < 64 ? a >> b : 0;
    default: fail("{} is not defined for integers", info(op).name);
  }
}

template <class Real>
double to_real(Value value, DType from) {
  return from == DType::kUInt64 ? static_cast<Real>(static_cast<uint64_t>(value.bits)) : static_cast<Real>(value.bits);
}

}  // namespace

Value convert(Value value, DType from, DType to) {
  if (to == DType::kBool) return {(is_float(from) ? value.real() != 0 : value.bits != 0) ? 1 : 0};
  if (is_float(from)) return is_float(to) ? rounded(value.real(), to) : saturate(value.real(), to);
  if (!is_float(to)) return wrap(static_cast<uint64_t>(value.bits), to);
  return rounded(to == DType::kFloat64 ? to_real<double>(value, from) : to_real<float>(value, from), to);
}

Value to_value(Scalar scalar, DType dtype) {
  const Value value = is_float(scalar.dtype()) ? Value::of(scalar.as<double>()) : Value{scalar.as<int64_t>()};
  return convert(value, scalar.dtype(), dtype);
}

uint64_t encode(Value value, DType dtype) {
  if (!is_float(dtype) || dtype == DType::kFloat64) return static_cast<uint64_t>(value.bits);
  const auto single = static_cast<float>(value.real());
  return dtype == DType::kFloat32 ? std::bit_cast<uint32_t>(single) : narrow(single, dtype);
}

Value decode(uint64_t bits, DType dtype) {
  if (dtype == DType::kFloat64) return {static_cast<int64_t>(bits)};
  if (!is_float(dtype)) return wrap(bits, dtype);
  const auto low = static_cast<uint32_t>(bits);
  return Value::of(dtype == DType::kFloat32 ? std::bit_cast<float>(low) : widen(low, dtype));
}

Value evaluate(const Node& node, std::span<const Value> operands) {
  const Op op = node.op();
  const DType dtype = node[0].dtype();
  const Value a = operands[0];
  const Value b = operands[operands.size() > 1 ? 1 : 0];
  if (op == Op::kCast) return convert(a, dtype, node.dtype());
  if (op == Op::kBitcast) return decode(encode(a, dtype), node.dtype());
  if (op == Op::kWhere) return a.bits != 0 ? b : operands[2];
  if (op == Op::kLinear) {
    const auto& coefficients = node.as<Integers>();
    auto sum = static_cast<uint64_t>(coefficients.back());
    for (size_t i = 0; i < operands.size(); ++i) {
      sum += static_cast<uint64_t>(operands[i].bits) * static_cast<uint64_t>(coefficients[i]);
    }
    return {static_cast<int64_t>(sum)};
  }
  const auto x = static_cast<uint64_t>(a.bits);
  const auto y = static_cast<uint64_t>(b.bits);
  if (info(op).compares) {
    if (is_float(dtype)) return {compare(op, a.real(), b.real()) ? 1 : 0};
    return {(is_unsigned(dtype) ? compare(op, x, y) : compare(op, a.bits, b.bits)) ? 1 : 0};
  }
  if (is_float(dtype)) return rounded(float_op(op, a.real(), b.real(), operands.back().real()), dtype);
  return wrap(integer_op(op, x, y, dtype), dtype);
}

Value identity_of(Op combine, DType dtype) {
  switch (combine) {
    case Op::kMul: return to_value(1, dtype);
    case Op::kAnd: return to_value(-1, dtype);
    case Op::kMax:
    case Op::kMin: {
      const double sign = combine == Op::kMax ? -1 : 1;
      if (dtype == DType::kBool) return {combine == Op::kMax ? 0 : 1};
      return to_value(sign * (dtype == DType::kFp8E4M3 ? kLargestFp8E4M3 : kInfinity), dtype);
    }
    default: return {};
  }
}

}  // namespace gradine::internal
