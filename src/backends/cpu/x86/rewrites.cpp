#include "backends/cpu/x86/rewrites.h"

#include <algorithm>
#include <cmath>

#include "codegen/constant_division.h"
#include "codegen/machine/selection.h"
#include "codegen/portable/passes.h"
#include "codegen/portable/plain.h"
#include "symbolic/index.h"

namespace gradine::internal::x86 {
namespace {

using enum DType;

bool is_vector(const Node& node) { return !node.shape().empty(); }
int64_t width_of(const Node& node) { return max_numel(node.shape()); }
bool is_wide_integer(const Node& node) { return node.dtype() == kInt64 || node.dtype() == kUInt64; }
bool fits_word(const Node& node) { return node.bounds().within(0, UINT32_MAX); }
DType signed_like(const Node& node) { return itemsize(node.dtype()) == 8 ? kInt64 : kInt32; }

Node lane_of(const Node& value, int64_t lane) {
  if (!is_vector(value)) return value;
  return value.is(Op::kPack) ? value[lane]
                             : Node::make(Op::kShuffle, value.dtype(), {}, Nodes{value, value}, Integers{lane});
}

Node lane_by_lane(const Node& node) {
  const bool accesses = node.is(Op::kLoad) || node.is(Op::kStore);
  Nodes results;
  for (int64_t lane = 0; lane < width_of(node); ++lane) {
    Nodes operands;
    for (const Node& operand : node.operands())
      operands.push_back(operand.is(Op::kBuffer) ? operand : lane_of(operand, lane));
    if (accesses) operands[1] = operands[1] + lane;
    results.push_back(Node::make(node.op(), node.dtype(), {}, operands));
  }
  return node.is(Op::kStore) ? several(results) : Node::make(Op::kPack, node.dtype(), node.shape(), results);
}

Node divide(const Node& node) {
  if (is_float(node.dtype())) return {};
  if (Node product = expand_constant_division(node); product != node) return product;
  if (!is_vector(node) || node.dtype() != kUInt32) return is_vector(node) ? lane_by_lane(node) : Node();
  const Plain a(node[0]);
  const Plain b(node[1]);
  const Plain quotient = (a.to(kFloat64) / b.to(kFloat64)).to(kUInt32);  // which is exact enough to truncate
  return (node.is(Op::kDiv) ? quotient : a - quotient * b).node();
}

/// Only a constant can be what a masked load gives, and in a vector only zero.
Node alternative_apart(const Node& read) {
  if (is_true(read[2]) || is_constant(read[3], 0) || (read[3].is(Op::kConst) && !is_vector(read[2]))) return {};
  const Node zeroed = read.with(Nodes{read[0], read[1], read[2], constant(Value{}, read.dtype())});
  return elementwise(Op::kWhere, {read[2], zeroed, read[3]});
}

Node narrow_pair(const Node& access) {
  return itemsize(access.dtype()) < 4 && width_of(access) == 2 ? lane_by_lane(access) : Node();
}

Node narrow_under_mask(const Node& access) {
  return itemsize(access.dtype()) < 4 && is_vector(mask_of(access)) ? lane_by_lane(access) : Node();
}

/// A shuffle of one vector needs no instruction of its own before another shuffle.
Node shuffle_of_shuffle(const Node& node) {
  const Node& first = node[0];
  if (!first.is(Op::kShuffle) || first == node[1] || first[0] != first[1] || first[0].shape() != first.shape())
    return {};
  Integers picks = node.as<Integers>();
  for (int64_t& pick : picks) pick = pick < width_of(first) ? first.as<Integers>()[pick] % width_of(first) : pick;
  return Node::make(Op::kShuffle, node.dtype(), node.shape(), Nodes{first[0], node[1]}, std::move(picks));
}

Node choice_of_masks(const Node& node) {
  if (node.dtype() != kBool || !is_vector(node)) return {};
  const Plain condition(node[0]);
  return ((condition & Plain(node[1])) | ((!condition) & Plain(node[2]))).node();
}

Node unsigned_to_float(const Node& node) {
  const Plain value(node[0]);
  const DType to = node.dtype();
  if (!is_float(to) || !is_int(value.dtype())) return {};
  if (is_vector(node) && is_wide_integer(node[0])) return lane_by_lane(node);
  if (is_vector(node) && value.dtype() == kUInt32)
    return ((value >> 16).as(kInt32).to(to) * 65536 + (value & 0xFFFF).as(kInt32).to(to)).node();
  if (value.dtype() != kUInt64) return {};
  const Plain halved = ((value >> 1) | (value & 1)).as(kInt64).to(to);  // the last bit still says whether to round up
  return (value.as(kInt64) < 0).choose(halved + halved, value.as(kInt64).to(to)).node();
}

Node float_to_unsigned(const Node& node) {
  const Plain value(node[0]);
  if (!is_int(node.dtype()) || !is_float(value.dtype())) return {};
  if (is_vector(node) && is_wide_integer(node)) return lane_by_lane(node);
  if (node.dtype() != kUInt64 && !(node.dtype() == kUInt32 && is_vector(node))) return {};
  const int top = 8 * itemsize(node.dtype()) - 1;
  const auto truncated = [&](const Plain& real) { return real.to(signed_like(node)).as(node.dtype()); };
  return (value < std::ldexp(1.0, top))
      .choose(truncated(value), truncated(value - std::ldexp(1.0, top)) ^ (uint64_t{1} << top))
      .node();
}

Node wide_product(const Node& node) {
  if (!is_vector(node) || !is_wide_integer(node) || (fits_word(node[0]) && fits_word(node[1]))) return {};
  const Plain a = Plain(node[0]).as_unsigned();
  const Plain b = Plain(node[1]).as_unsigned();
  const auto low = [](const Plain& x) { return x & UINT32_MAX; };
  const auto high = [&](const Plain& x) { return low(x >> 32); };
  return (low(a) * low(b) + ((high(a) * low(b) + low(a) * high(b)) << 32)).as(node.dtype()).node();
}

Node wide_signed_shift(const Node& node) {
  if (!is_vector(node) || node.dtype() != kInt64) return {};
  const Plain value = Plain(node[0]).as_unsigned();
  const Plain sign = (Plain(node[0]) < 0).choose(value.like(UINT64_MAX), 0);
  return (((value ^ sign) >> Plain(node[1]).as_unsigned()) ^ sign).as(kInt64).node();
}

/// AVX2 compares integers only for equality and as signed ones.
Node integer_comparison(const Node& node) {
  if (!is_vector(node) || is_float(node[0].dtype())) return {};
  const Plain a(node[0]);
  const Plain b(node[1]);
  if (node.is(Op::kNotEqual)) return (!a.is(b)).node();
  if (node.is(Op::kLessEqual)) return (!(b < a)).node();
  if (!is_unsigned(a.dtype())) return {};
  const auto shifted = [&](const Plain& x) { return (x ^ (uint64_t{1} << (a.bits() - 1))).as(signed_like(node[0])); };
  return (shifted(a) < shifted(b)).node();
}

constexpr machine::Expansion kEverywhere[] = {
    {Op::kDiv, divide},
    {Op::kRem, divide},
    {Op::kLoad, alternative_apart},
    {Op::kLoad, narrow_pair},
    {Op::kStore, narrow_pair},
    {Op::kShuffle, shuffle_of_shuffle},
    {Op::kWhere, choice_of_masks},
    {Op::kCast, unsigned_to_float},
    {Op::kCast, float_to_unsigned},
};

constexpr machine::Expansion kWithoutAvx512[] = {
    {Op::kLoad, narrow_under_mask},      {Op::kStore, narrow_under_mask}, {Op::kMul, wide_product},
    {Op::kShr, wide_signed_shift},       {Op::kLess, integer_comparison}, {Op::kLessEqual, integer_comparison},
    {Op::kNotEqual, integer_comparison},
};

}  // namespace

LoopNest rewrite(LoopNest nest, bool has_avx512) {
  std::vector<machine::Expansion> rules(std::begin(kEverywhere), std::end(kEverywhere));
  if (!has_avx512) rules.insert(rules.end(), std::begin(kWithoutAvx512), std::end(kWithoutAvx512));
  return machine::expand(std::move(nest), rules);
}

}  // namespace gradine::internal::x86
