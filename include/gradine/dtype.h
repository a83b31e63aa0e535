// Element types, and single values of them.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace gradine {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFp8E4M3,
  kFp8E5M2,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

/// "float32", "uint8" and so on.
std::string_view name(DType dtype);
/// Accepts those names and the C-style aliases ("half", "uchar"), in any letter case.
std::optional<DType> parse_dtype(std::string_view text);
int itemsize(DType dtype);
bool is_float(DType dtype);
bool is_int(DType dtype);
bool is_unsigned(DType dtype);
/// The dtype in which an operation on the two is carried out.
DType promote(DType a, DType b);

template <class T>
  requires std::is_arithmetic_v<T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::kInt8 : DType::kUInt8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::kInt16 : DType::kUInt16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::kInt32 : DType::kUInt32;
  return std::is_signed_v<T> ? DType::kInt64 : DType::kUInt64;
}

/// A number as a program writes it: a bool, an integer or a float of no particular width.
class Scalar {
 public:
  constexpr Scalar() = default;
  constexpr Scalar(bool value) : dtype_(DType::kBool), integer_(value ? 1 : 0) {}
  template <std::integral T>
  constexpr Scalar(T value)
      : dtype_(std::is_unsigned_v<T> && sizeof(T) == 8 ? DType::kUInt64 : DType::kInt64),
        integer_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : dtype_(DType::kFloat64), real_(static_cast<double>(value)) {}

  /// kBool, kInt64, kUInt64 or kFloat64.
  constexpr DType dtype() const { return dtype_; }

  template <class T>
  constexpr T as() const {
    if (dtype_ == DType::kFloat64) return static_cast<T>(real_);
    return dtype_ == DType::kUInt64 ? static_cast<T>(static_cast<uint64_t>(integer_)) : static_cast<T>(integer_);
  }

 private:
  DType dtype_ = DType::kInt64;
  int64_t integer_ = 0;
  double real_ = 0;
};

}  // namespace gradine
