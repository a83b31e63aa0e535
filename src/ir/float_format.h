// The floats narrower than float32, as bit layouts.
#pragma once

#include <cstdint>

#include "gradine/dtype.h"

namespace gradine::internal {

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity;  // otherwise the top exponent holds numbers too, and only its last pattern is NaN

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  int magnitude_bits() const { return exponent_bits + mantissa_bits; }
  uint32_t nan() const { return (1U << magnitude_bits()) - 1; }
  /// The smallest magnitude that is not finite.
  uint32_t overflow() const { return has_infinity ? ((1U << exponent_bits) - 1) << mantissa_bits : nan(); }
  /// What too large a magnitude becomes.
  uint32_t ceiling() const { return has_infinity ? overflow() : overflow() - 1; }
};

constexpr double kLargestFp8E4M3 = 448;

inline bool is_narrow_float(DType dtype) { return is_float(dtype) && itemsize(dtype) < 4; }
FloatFormat float_format(DType dtype);

/// Rounds to nearest even. What is too large becomes infinity, or the largest number where there is none.
uint32_t narrow(float value, DType dtype);
float widen(uint32_t bits, DType dtype);

}  // namespace gradine::internal
