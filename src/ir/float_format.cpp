#include "ir/float_format.h"

#include <algorithm>
#include <cmath>

namespace gradine::internal {

FloatFormat float_format(DType dtype) {
  switch (dtype) {
    case DType::kFp8E4M3: return {4, 3, false};
    case DType::kFp8E5M2: return {5, 2, true};
    case DType::kFloat16: return {5, 10, true};
    default: return {8, 7, true};
  }
}

uint32_t narrow(float value, DType dtype) {
  const FloatFormat format = float_format(dtype);
  const uint32_t sign = std::signbit(value) ? 1U << format.magnitude_bits() : 0;
  if (std::isnan(value)) return sign | format.nan();
  if (std::isinf(value)) return sign | format.ceiling();
  const int exponent = std::max(std::ilogb(value), 1 - format.bias());
  const double steps = std::nearbyint(std::ldexp(std::fabs(double{value}), format.mantissa_bits - exponent));
  // The leading one of a normal number carries into the exponent.
  const auto below = static_cast<uint32_t>(exponent + format.bias() - 1) << format.mantissa_bits;
  return sign | std::min(below + static_cast<uint32_t>(steps), format.ceiling());
}

float widen(uint32_t bits, DType dtype) {
  const FloatFormat format = float_format(dtype);
  const uint32_t magnitude = bits & format.nan();
  const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
  const uint32_t steps = magnitude - (static_cast<uint32_t>(exponent - 1) << format.mantissa_bits);
  float value = std::ldexp(static_cast<float>(steps), exponent - format.bias() - format.mantissa_bits);
  if (magnitude >= format.overflow()) value = format.has_infinity && magnitude == format.overflow() ? INFINITY : NAN;
  return ((bits >> format.magnitude_bits()) & 1U) != 0 ? -value : value;
}

}  // namespace gradine::internal
