#include "codegen/portable/passes.h"
#include "codegen/portable/plain.h"
#include "ir/walk.h"
#include "kernel/kernel.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

using enum DType;

bool is_wide(DType dtype) { return dtype == kInt64 || dtype == kUInt64; }
Plain word(uint64_t value) { return Plain(constant(static_cast<uint32_t>(value), kUInt32)); }
Plain word_if(const Plain& condition) { return condition.choose(word(1), 0); }

/// While the graph is rebuilt, it is a kPack of its halves.
struct Wide {
  Plain low;
  Plain high;

  Wide(Plain low, Plain high) : low(std::move(low)), high(std::move(high)) {}
  explicit Wide(const Node& pair) : low(pair[0]), high(pair[1]) {}
  Node node() const { return Node::make(Op::kPack, kUInt32, {2}, Nodes{low.node(), high.node()}); }

  Plain is_negative() const { return high.as(kInt32) < 0; }
};

Wide choose(const Plain& condition, const Wide& a, const Wide& b) {
  return {condition.choose(a.low, b.low), condition.choose(a.high, b.high)};
}

Wide add(const Wide& a, const Wide& b) {
  const Plain low = a.low + b.low;
  return {low, a.high + b.high + word_if(low < a.low)};
}

Wide subtract(const Wide& a, const Wide& b) { return {a.low - b.low, a.high - b.high - word_if(a.low < b.low)}; }
Wide negated_if(const Plain& condition, const Wide& a) { return choose(condition, subtract({word(0), word(0)}, a), a); }

Wide multiply(const Wide& a, const Wide& b) {
  const Plain middle = (a.low >> 16) * (b.low & 0xFFFF) + (((a.low & 0xFFFF) * (b.low & 0xFFFF)) >> 16);
  const Plain carried = (a.low & 0xFFFF) * (b.low >> 16) + (middle & 0xFFFF);
  const Plain high = (a.low >> 16) * (b.low >> 16) + (middle >> 16) + (carried >> 16);
  return {a.low * b.low, high + a.low * b.high + a.high * b.low};
}

Plain is_less(const Wide& a, const Wide& b, bool is_signed) {
  const DType high = is_signed ? kInt32 : kUInt32;
  return (a.high.as(high) < b.high.as(high)) | (a.high.is(b.high) & (a.low < b.low));
}

// A count is less than 64. What crosses between the halves is shifted in two steps, since one of 32 is undefined.

Wide shift_left(const Wide& a, const Plain& count) {
  const Plain within = count & 31;
  const Plain low = a.low << within;
  return choose(count < 32, {low, a.high << within | a.low >> 1 >> (within ^ 31)}, {word(0), low});
}

Wide shift_right(const Wide& a, const Plain& count, bool is_signed) {
  const Plain within = count & 31;
  const DType dtype = is_signed ? kInt32 : kUInt32;
  const Plain high = (a.high.as(dtype) >> within.as(dtype)).as(kUInt32);
  const Plain fill = is_signed ? (a.high.as(kInt32) >> 31).as(kUInt32) : word(0);
  return choose(count < 32, {a.low >> within | a.high << 1 << (within ^ 31), high}, {high, fill});
}

/// Long division: by digits of 16 bits for a small constant, and otherwise a bit at a time.
Wide divide(const Wide& a, const Wide& b) {
  if (is_constant(b.high.node(), 0) && b.low.node().is(Op::kConst) && b.low.node().bounds().max <= 0xFFFF) {
    const Plain upper = (a.high % b.low) << 16 | a.low >> 16;
    const Plain lower = (upper % b.low) << 16 | (a.low & 0xFFFF);
    return {(upper / b.low) << 16 | lower / b.low, a.high / b.low};
  }
  const auto doubled = [](const Wide& x, const Plain& bit) {
    return Wide(x.low << 1 | bit, x.high << 1 | x.low >> 31);
  };
  Wide digits = a;  // the dividend's leave at the top as the quotient's come in
  Wide rest(word(0), word(0));
  for (int step = 0; step < 64; ++step) {
    const Wide raised = doubled(rest, digits.high >> 31);
    const Plain goes = rest.is_negative() | !is_less(raised, b, false);
    rest = choose(goes, subtract(raised, b), raised);
    digits = doubled(digits, word_if(goes));
  }
  return digits;
}

/// The number is shifted into one word, with what drops out kept in its last bit so that it is rounded only once.
Plain to_float(const Wide& value, bool is_signed) {
  const Plain is_negative = is_signed ? value.is_negative() : Plain(boolean(false));
  Wide size = negated_if(is_negative, value);
  Plain scale = is_negative.choose(Plain(constant(-1, kFloat32)), 1);
  for (const int count : {16, 8, 4, 2, 1, 1}) {
    const Plain is_long = word(1U << (count - 1)) <= size.high;
    Wide shorter = shift_right(size, word(count), false);
    shorter.low = shorter.low | word_if((size.low & ((1U << count) - 1)).is_not(0));
    size = choose(is_long, shorter, size);
    scale = is_long.choose(scale * (1 << count), scale);
  }
  return size.low.to(kFloat32) * scale;
}

Wide from_float(const Plain& real) {
  const Plain size(elementwise(Op::kAbs, {real.node()}));
  const Plain high(elementwise(Op::kTrunc, {(size * 0x1p-32).node()}));
  return negated_if(real < 0, {(size - high * 0x1p32).to(kUInt32), high.to(kUInt32)});
}

Node convert(const Node& node, const Node& operand) {
  const DType from = node[0].dtype();
  if (is_wide(from) && is_wide(node.dtype())) return operand;
  if (is_wide(from))
    return (is_float(node.dtype()) ? to_float(Wide(operand), from == kInt64) : Wide(operand).low.as(node.dtype()))
        .node();
  const Plain value(operand);
  if (is_float(from)) return from_float(value).node();
  return Wide(value.as(kUInt32), is_unsigned(from) ? word(0) : (value >> 31).as(kUInt32)).node();
}

Node access(const Node& node, std::span<const Node> operands) {
  const Plain first = Plain(operands[1]).as(kUInt32) << 1;  // a masked index may be anything
  const std::array places{first.as(kInt32).node(), (first | 1).as(kInt32).node()};
  Nodes halves;
  for (size_t i = 0; i < places.size(); ++i) {
    halves.push_back(node.is(Op::kLoad) ? load(operands[0], places[i], operands[2], operands[3][i])
                                        : store(operands[0], places[i], operands[2][i], operands[3]));
  }
  return node.is(Op::kLoad) ? Wide(Plain(halves[0]), Plain(halves[1])).node() : several(halves);
}

Node arithmetic(Op op, const Wide& a, const Wide& b, bool is_signed) {
  switch (op) {
    case Op::kNot: return Wide(!a.low, !a.high).node();
    case Op::kAdd: return add(a, b).node();
    case Op::kSub: return subtract(a, b).node();
    case Op::kMul: return multiply(a, b).node();
    case Op::kDiv: return divide(a, b).node();
    case Op::kRem: return subtract(a, multiply(divide(a, b), b)).node();
    case Op::kShl: return shift_left(a, b.low).node();
    case Op::kShr: return shift_right(a, b.low, is_signed).node();
    case Op::kLess: return is_less(a, b, is_signed).node();
    case Op::kLessEqual: return (!is_less(b, a, is_signed)).node();
    case Op::kEqual: return (a.low.is(b.low) & a.high.is(b.high)).node();
    case Op::kNotEqual: return (a.low.is_not(b.low) | a.high.is_not(b.high)).node();
    default: return Wide(a.low.with(op, b.low), a.high.with(op, b.high)).node();
  }
}

Node in_pairs(const Node& node, std::span<const Node> operands) {
  const bool reads_wide = is_elementwise(node.op()) && is_wide(node[0].dtype());
  if (!is_wide(node.dtype()) && !reads_wide) return node.with(operands);
  switch (node.op()) {
    case Op::kConst: {
      const auto bits = static_cast<uint64_t>(node.as<Value>().bits);
      return Wide(word(bits), word(bits >> 32U)).node();
    }
    case Op::kRange: fail<ValueError>("this device cannot count to {}", extent_of(node));
    case Op::kBuffer: return buffer(node.as<Storage>(), kUInt32, {2 * elements(node)});
    case Op::kLoad:
    case Op::kStore: return access(node, operands);
    case Op::kCast:
    case Op::kBitcast: return convert(node, operands[0]);
    case Op::kWhere: return choose(Plain(operands[0]), Wide(operands[1]), Wide(operands[2])).node();
    default: return arithmetic(node.op(), Wide(operands[0]), Wide(operands.back()), node[0].dtype() == kInt64);
  }
}

}  // namespace

LoopNest split_wide_integers(LoopNest nest) {
  Transform transform(in_pairs);
  return with_stores_apart(mapped(std::move(nest), std::ref(transform)));
}

}  // namespace gradine::internal
