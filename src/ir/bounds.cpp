#include "ir/bounds.h"

#include <algorithm>
#include <numeric>

namespace gradine::internal {
namespace {

__extension__ using Wide = __int128;

/// Bounds before any wrapping.
struct Exact {
  Wide min;
  Wide max;
};

constexpr Exact kUnknown{-(Wide{1} << 100), Wide{1} << 100};

Exact exact(const Node& node) {
  const Bounds bounds = node.bounds();
  if (node.dtype() == DType::kUInt64 && bounds.min < 0) return {0, Wide{UINT64_MAX}};
  return {bounds.min, bounds.max};
}

Exact hull(Exact a, Exact b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

Exact product(Exact a, Exact b) {
  if (a.max > INT64_MAX || b.max > INT64_MAX) return kUnknown;
  const auto [min, max] = std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
  return {min, max};
}

Exact truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

Exact binary(Op op, Exact a, Exact b) {
  const bool natural = a.min >= 0 && b.min >= 0;
  const bool disjoint = a.max < b.min || b.max < a.min;
  const bool same = a.min == b.max && a.max == b.min;
  switch (op) {
    case Op::kAdd: return {a.min + b.min, a.max + b.max};
    case Op::kSub: return {a.min - b.max, a.max - b.min};
    case Op::kMul: return product(a, b);
    case Op::kMax: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::kMin: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::kFloorDiv: {
      if (b.min <= 0) return kUnknown;
      const auto floor = [](Wide x, Wide y) { return x / y - (x % y < 0 ? 1 : 0); };
      return {std::min(floor(a.min, b.min), floor(a.min, b.max)), std::max(floor(a.max, b.min), floor(a.max, b.max))};
    }
    case Op::kMod: return b.min <= 0 ? kUnknown : Exact{0, natural ? std::min(a.max, b.max - 1) : b.max - 1};
    case Op::kAnd:
      if (natural) return {0, std::min(a.max, b.max)};
      return a.min >= 0 || b.min >= 0 ? Exact{0, a.min >= 0 ? a.max : b.max} : kUnknown;
    case Op::kShr:
      if (!natural || b.max > 63) return kUnknown;
      return {a.min >> static_cast<int>(b.max), a.max >> static_cast<int>(b.min)};
    case Op::kLess: return truth(a.max < b.min, a.min >= b.max);
    case Op::kLessEqual: return truth(a.max <= b.min, a.min > b.max);
    case Op::kEqual: return truth(same, disjoint);
    case Op::kNotEqual: return truth(disjoint, same);
    default: return kUnknown;
  }
}

Exact infer_exact(const Node& node) {
  switch (node.op()) {
    case Op::kConst: return {node.as<Value>().bits, node.as<Value>().bits};
    case Op::kVariable: return {node.as<Binding>().bounds.min, node.as<Binding>().bounds.max};
    case Op::kArgument:
    case Op::kRange:
    case Op::kLane: return {node.as<Symbol>().bounds.min, node.as<Symbol>().bounds.max};
    case Op::kBitcast: return is_int(node[0].dtype()) ? exact(node[0]) : kUnknown;
    case Op::kCast: return is_float(node[0].dtype()) ? kUnknown : exact(node[0]);
    case Op::kWhere: return hull(exact(node[1]), exact(node[2]));
    case Op::kLinear: {
      const auto& coefficients = node.as<Integers>();
      Exact sum{coefficients.back(), coefficients.back()};
      for (size_t i = 0; i + 1 < coefficients.size(); ++i) {
        const Exact term = product(exact(node[i]), {coefficients[i], coefficients[i]});
        if (term.min < kUnknown.min || term.max > kUnknown.max) return kUnknown;
        sum = binary(Op::kAdd, sum, term);
      }
      return sum;
    }
    default:
      if (!is_elementwise(node.op()) || node.operands().size() != 2 || is_float(node[0].dtype())) return kUnknown;
      return binary(node.op(), exact(node[0]), exact(node[1]));
  }
}

int64_t magnitude(int64_t value) { return value == INT64_MIN ? 1 : std::abs(value); }

}  // namespace

Bounds bounds_of(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const int bits = 8 * itemsize(dtype);
  if (is_float(dtype) || bits == 64) return {};
  if (is_unsigned(dtype)) return {0, (int64_t{1} << bits) - 1};
  return {-(int64_t{1} << (bits - 1)), (int64_t{1} << (bits - 1)) - 1};
}

Bounds infer_bounds(const Node& node) {
  const Bounds widest = bounds_of(node.dtype());
  if (is_float(node.dtype())) return widest;
  const Exact result = infer_exact(node);
  if (result.min < (is_unsigned(node.dtype()) ? 0 : widest.min) || result.max > widest.max) return widest;
  return {static_cast<int64_t>(result.min), static_cast<int64_t>(result.max)};
}

int64_t infer_alignment(const Node& node) {
  if (node.dtype() != DType::kInt64) return 1;
  if (node.is(Op::kConst)) return magnitude(node.as<Value>().bits);
  if (!node.is(Op::kLinear)) return 1;
  int64_t divisor = 0;
  for (const int64_t coefficient : node.as<Integers>()) divisor = std::gcd(divisor, magnitude(coefficient));
  return divisor;
}

}  // namespace gradine::internal
