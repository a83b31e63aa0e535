#include "gradine/dtype.h"

#include <algorithm>
#include <array>

#include "support/words.h"

namespace gradine {
namespace {

enum class Kind : uint8_t { kBool, kSigned, kUnsigned, kFloat };

struct DTypeInfo {
  std::string_view name;
  std::string_view alias;
  int bytes;
  Kind kind;
};

// In the order of the enum, which is also the order of promotion.
constexpr std::array<DTypeInfo, 15> kDTypes{{
    {"bool", "bool", 1, Kind::kBool},
    {"int8", "char", 1, Kind::kSigned},
    {"uint8", "uchar", 1, Kind::kUnsigned},
    {"int16", "short", 2, Kind::kSigned},
    {"uint16", "ushort", 2, Kind::kUnsigned},
    {"int32", "int", 4, Kind::kSigned},
    {"uint32", "uint", 4, Kind::kUnsigned},
    {"int64", "long", 8, Kind::kSigned},
    {"uint64", "ulong", 8, Kind::kUnsigned},
    {"fp8e4m3", "fp8e4m3", 1, Kind::kFloat},
    {"fp8e5m2", "fp8e5m2", 1, Kind::kFloat},
    {"float16", "half", 2, Kind::kFloat},
    {"bfloat16", "bfloat16", 2, Kind::kFloat},
    {"float32", "float", 4, Kind::kFloat},
    {"float64", "double", 8, Kind::kFloat},
}};

const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }

}  // namespace

std::string_view name(DType dtype) { return info(dtype).name; }
int itemsize(DType dtype) { return info(dtype).bytes; }
bool is_float(DType dtype) { return info(dtype).kind == Kind::kFloat; }
bool is_int(DType dtype) { return info(dtype).kind == Kind::kSigned || is_unsigned(dtype); }
bool is_unsigned(DType dtype) { return info(dtype).kind == Kind::kUnsigned; }

std::optional<DType> parse_dtype(std::string_view text) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (internal::equal_but_for_case(text, kDTypes[i].name) || internal::equal_but_for_case(text, kDTypes[i].alias)) {
      return static_cast<DType>(i);
    }
  }
  return std::nullopt;
}

DType promote(DType a, DType b) {
  const DType low = std::min(a, b);
  const DType high = std::max(a, b);
  if (low == DType::kFp8E4M3 && high == DType::kFp8E5M2) return DType::kFloat16;
  if (low == DType::kFloat16 && high == DType::kBFloat16) return DType::kFloat32;
  if (info(low).kind == Kind::kSigned && is_unsigned(high)) {  // needs the next signed type, where there is one
    return high == DType::kUInt64 ? DType::kFloat32 : static_cast<DType>(static_cast<int>(high) + 1);
  }
  return high;
}

}  // namespace gradine
