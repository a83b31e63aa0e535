// Elementwise ops as LLVM instructions. None of them can trap or give poison, but for those of emit_plain().
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codegen/llvm_builder.h"
#include "ir/evaluate.h"

namespace gradine::internal {
namespace {

using Values = std::vector<LlvmValue>;

bool is_signed(DType dtype) { return is_int(dtype) && !is_unsigned(dtype); }
LlvmValue like(const LlvmValue& other, int64_t number) {
  return llvm_constant(to_value(number, other.dtype), other.dtype, other.width);
}

LlvmValue intrinsic(LlvmBuilder& builder, std::string_view name, const Values& operands) {
  return builder.call(fmt::format("llvm.{}.{}", name, llvm_suffix(operands[0].dtype, operands[0].width)),
                      operands[0].dtype, operands);
}

LlvmValue libm(LlvmBuilder& builder, std::string_view name, const Values& operands) {
  const DType dtype = operands[0].dtype;
  const std::string function = fmt::format("{}{}", name, dtype == DType::kFloat32 ? "f" : "");
  if (operands[0].width == 0) return builder.call(function, dtype, operands);
  Values lanes;
  for (int64_t lane = 0; lane < operands[0].width; ++lane) {
    Values scalars;
    for (const LlvmValue& operand : operands) scalars.push_back(builder.extract(operand, lane));
    lanes.push_back(builder.call(function, dtype, scalars));
  }
  return builder.pack(lanes);
}

/// As llvm.fptosi.sat, which x86 would do one lane at a time.
LlvmValue emit_saturating_cast(LlvmBuilder& builder, const LlvmValue& value, DType to) {
  const auto real = [&](double number) { return llvm_constant(Value::of(number), value.dtype, value.width); };
  const double beyond = std::ldexp(1.0, 8 * itemsize(to) - (is_signed(to) ? 1 : 0));
  const LlvmValue lowest = real(is_signed(to) ? -beyond : 0);
  const LlvmValue raised = builder.select(builder.compare("ogt", value, lowest), value, lowest);
  const LlvmValue fits = builder.compare("olt", value, real(beyond));  // a NaN does not
  const DType wide = itemsize(to) < 4 ? DType::kInt32 : to;
  const LlvmValue whole =
      builder.convert(is_signed(wide) ? "fptosi" : "fptoui", builder.select(fits, raised, real(0)), wide);
  const LlvmValue highest = llvm_constant(convert(Value::of(beyond), DType::kFloat64, to), wide, value.width);
  return builder.convert("trunc", builder.select(builder.compare("oge", value, real(beyond)), highest, whole), to);
}

LlvmValue emit_cast(LlvmBuilder& builder, const LlvmValue& value, DType to) {
  const DType from = value.dtype;
  // There are instructions only between half and float. For any other cast LLVM might call a library.
  if ((from == DType::kFloat16 && to != DType::kFloat32) || (to == DType::kFloat16 && from != DType::kFloat32))
    return emit_cast(builder, emit_cast(builder, value, DType::kFloat32), to);
  const bool narrows = itemsize(to) < itemsize(from);
  if (to == DType::kBool) return builder.compare(is_float(from) ? "une" : "ne", value, like(value, 0));
  if (is_float(from) && is_float(to)) return builder.convert(narrows ? "fptrunc" : "fpext", value, to);
  if (to == DType::kFloat32 && itemsize(from) == 8 && value.width != 0) {  // NEON's vectors would round twice
    Values lanes;
    for (int64_t lane = 0; lane < value.width; ++lane)
      lanes.push_back(emit_cast(builder, builder.extract(value, lane), to));
    return builder.pack(lanes);
  }
  if (is_float(to)) return builder.convert(is_signed(from) ? "sitofp" : "uitofp", value, to);
  if (!is_float(from)) return builder.convert(narrows ? "trunc" : (is_signed(from) ? "sext" : "zext"), value, to);
  return emit_saturating_cast(builder, value, to);
}

LlvmValue emit_float(LlvmBuilder& builder, const Node& node, const Values& operands) {
  const LlvmValue& a = operands[0];
  const LlvmValue& b = operands.back();
  switch (node.op()) {
    case Op::kNeg: return builder.pure(a.dtype, a.width, a.depth, "fneg " + a.typed());
    case Op::kAbs: return intrinsic(builder, "fabs", operands);
    case Op::kSqrt:
    case Op::kFloor:
    case Op::kTrunc: return intrinsic(builder, info(node.op()).name, operands);
    case Op::kRound: return intrinsic(builder, "nearbyint", operands);
    case Op::kFma: return intrinsic(builder, "fmuladd", operands);
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kDiv:
    case Op::kRem: return builder.binary(fmt::format("f{}", info(node.op()).name), a, b);
    case Op::kLess: return builder.compare("olt", a, b);
    case Op::kLessEqual: return builder.compare("ole", a, b);
    case Op::kEqual: return builder.compare("oeq", a, b);
    case Op::kNotEqual: return builder.compare("une", a, b);
    case Op::kMax:
    case Op::kMin: {
      const bool largest = node.is(Op::kMax);
      if (node[1].is(Op::kConst) && !std::isnan(node[1].as<Value>().real())) {
        return builder.select(builder.compare(largest ? "ugt" : "ult", a, b), a, b);
      }
      const LlvmValue unless_nan = builder.select(builder.compare(largest ? "ogt" : "olt", a, b), a, b);
      return builder.select(builder.compare("uno", a, a), a, unless_nan);
    }
    default: return libm(builder, info(node.op()).name, operands);
  }
}

LlvmValue emit_division(LlvmBuilder& builder, const Node& node, const LlvmValue& a, const LlvmValue& b) {
  const bool quotient = node.is(Op::kDiv) || node.is(Op::kFloorDiv);
  const bool positive = node[1].bounds().min > 0;
  const bool signs = is_signed(a.dtype) && (!positive || node[0].bounds().min < 0);
  const LlvmValue zero = like(a, 0);
  LlvmValue divisor = b;
  if (!positive) divisor = builder.select(builder.compare("eq", b, zero), like(a, 1), b);
  if (!positive && signs) divisor = builder.select(builder.compare("eq", b, like(a, -1)), like(a, 1), divisor);

  LlvmValue result = builder.binary(fmt::format("{}{}", signs ? 's' : 'u', quotient ? "div" : "rem"), a, divisor);
  if (signs && (node.is(Op::kFloorDiv) || node.is(Op::kMod))) {
    const LlvmValue rest = builder.binary("srem", a, divisor);
    const LlvmValue differ = builder.compare("slt", builder.binary("xor", rest, divisor), zero);
    const LlvmValue overshot = builder.binary("and", builder.compare("ne", rest, zero), differ);
    result = builder.binary("add", result, builder.select(overshot, quotient ? like(a, -1) : divisor, zero));
  }
  if (positive) return result;
  if (signs && quotient)
    result = builder.select(builder.compare("eq", b, like(a, -1)), builder.binary("sub", zero, a), result);
  return builder.select(builder.compare("eq", b, zero), quotient ? zero : a, result);
}

LlvmValue emit_shift(LlvmBuilder& builder, const Node& node, const LlvmValue& a, const LlvmValue& count) {
  const int last = 8 * itemsize(a.dtype) - 1;
  const bool arithmetic = node.is(Op::kShr) && is_signed(a.dtype);
  const char* opcode = node.is(Op::kShl) ? "shl" : (arithmetic ? "ashr" : "lshr");
  if (node[1].bounds().within(0, last)) return builder.binary(opcode, a, count);
  const LlvmValue fits = builder.compare("ule", count, like(a, last));
  const LlvmValue shifted = builder.binary(opcode, a, builder.select(fits, count, like(a, last)));
  return arithmetic ? shifted : builder.select(fits, shifted, like(a, 0));
}

/// LLVM knows this form, and makes one instruction of it where there is one.
LlvmValue emit_dot_pairs(LlvmBuilder& builder, const LlvmValue& a, const LlvmValue& b) {
  const int64_t width = std::max<int64_t>(a.width, 1);
  const auto halves = [&](const LlvmValue& words) {
    const std::string instruction = fmt::format("bitcast {} to {}", words.typed(), llvm_type(DType::kInt16, 2 * width));
    return builder.convert("sext", builder.pure(DType::kInt16, 2 * width, words.depth, instruction), DType::kInt32);
  };
  const LlvmValue products = builder.binary("mul", halves(a), halves(b));
  const auto alternate = [&](int64_t first) {
    if (a.width == 0) return builder.extract(products, first);
    std::string picks;
    for (int64_t lane = 0; lane < width; ++lane)
      picks += fmt::format("{}i32 {}", lane == 0 ? "" : ", ", first + 2 * lane);
    return builder.pure(
        DType::kInt32, width, products.depth,
        fmt::format("shufflevector {}, {} poison, <{} x i32> <{}>", products.typed(), products.type(), width, picks));
  };
  const LlvmValue low = alternate(0);
  return builder.binary("add", low, alternate(1));
}

LlvmValue emit_integer(LlvmBuilder& builder, const Node& node, const LlvmValue& a, const LlvmValue& b) {
  const bool signs = is_signed(a.dtype);
  switch (node.op()) {
    case Op::kNeg: return builder.binary("sub", like(a, 0), a);
    case Op::kNot: return builder.binary("xor", a, like(a, -1));
    case Op::kDiv:
    case Op::kRem:
    case Op::kFloorDiv:
    case Op::kMod: return emit_division(builder, node, a, b);
    case Op::kShl:
    case Op::kShr: return emit_shift(builder, node, a, b);
    case Op::kDotPairs: return emit_dot_pairs(builder, a, b);
    case Op::kMax: return builder.select(builder.compare(signs ? "sgt" : "ugt", a, b), a, b);
    case Op::kMin: return builder.select(builder.compare(signs ? "slt" : "ult", a, b), a, b);
    case Op::kLess: return builder.compare(signs ? "slt" : "ult", a, b);
    case Op::kLessEqual: return builder.compare(signs ? "sle" : "ule", a, b);
    case Op::kEqual: return builder.compare("eq", a, b);
    case Op::kNotEqual: return builder.compare("ne", a, b);
    default: return builder.binary(info(node.op()).name, a, b);
  }
}

}  // namespace

LlvmValue emit_elementwise(LlvmBuilder& builder, const Node& node, const Values& operands) {
  if (node.is(Op::kCast)) return emit_cast(builder, operands[0], node.dtype());
  if (node.is(Op::kWhere)) return builder.select(operands[0], operands[1], operands[2]);
  if (node.is(Op::kBitcast)) {
    if (node.dtype() == DType::kBool) return builder.convert("trunc", operands[0], DType::kBool);
    return builder.convert(node[0].dtype() == DType::kBool ? "zext" : "bitcast", operands[0], node.dtype());
  }
  return is_float(node[0].dtype()) ? emit_float(builder, node, operands)
                                   : emit_integer(builder, node, operands[0], operands.back());
}

LlvmValue emit_plain(LlvmBuilder& builder, const Node& node, const Values& operands) {
  if (!is_int(node.dtype())) return emit_elementwise(builder, node, operands);
  const LlvmValue& a = operands[0];
  const LlvmValue& b = operands.back();
  const bool signs = is_signed(node.dtype());
  const std::string_view name = info(node.op()).name;
  if (node.is(Op::kCast) && is_float(a.dtype)) return builder.convert(signs ? "fptosi" : "fptoui", a, node.dtype());
  switch (node.op()) {
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul: return builder.binary(fmt::format("{}{}", name, signs ? " nsw" : ""), a, b);
    case Op::kDiv:
    case Op::kRem: return builder.binary(fmt::format("u{}", name), a, b);
    case Op::kShl: return builder.binary("shl", a, b);
    case Op::kShr: return builder.binary(signs ? "ashr" : "lshr", a, b);
    default: return emit_elementwise(builder, node, operands);
  }
}

}  // namespace gradine::internal
