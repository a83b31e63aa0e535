#include "codegen/c_speller.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/evaluate.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

DType held_as(DType dtype, int width) {
  if (dtype == DType::kFloat16) return DType::kUInt16;
  return dtype == DType::kBool && width > 1 ? DType::kInt32 : dtype;
}

/// That of the lanes which a comparison of vectors gives.
DType mask_dtype(DType dtype) {
  switch (itemsize(held_as(dtype, 2))) {
    case 1: return DType::kInt8;
    case 2: return DType::kInt16;
    case 4: return DType::kInt32;
    default: return DType::kInt64;
  }
}

std::string_view binary_operator(Op op, DType dtype) {
  switch (op) {
    case Op::kAdd: return "+";
    case Op::kSub: return "-";
    case Op::kMul: return "*";
    case Op::kDiv: return "/";
    case Op::kRem: return is_float(dtype) ? "" : "%";
    case Op::kAnd: return "&";
    case Op::kOr: return "|";
    case Op::kXor: return "^";
    case Op::kShl: return "<<";
    case Op::kShr: return ">>";
    case Op::kLess: return "<";
    case Op::kLessEqual: return "<=";
    case Op::kEqual: return "==";
    case Op::kNotEqual: return "!=";
    default: return "";
  }
}

std::string_view function_name(Op op) {
  switch (op) {
    case Op::kAbs: return "fabs";
    case Op::kRound: return "rint";
    case Op::kRem: return "fmod";
    default: return info(op).name;
  }
}

std::string comma_list(const CExpressions& values) {
  std::string list;
  for (const CExpression& value : values) list += (list.empty() ? "" : ", ") + value.text;
  return list;
}

}  // namespace

std::string fill_pattern(std::string_view pattern, Substitutions substitutions) {
  std::string text;
  for (size_t dollar = 0; (dollar = pattern.find('$')) != std::string_view::npos;) {
    text += pattern.substr(0, dollar);
    pattern.remove_prefix(dollar + 1);
    std::pair<std::string_view, std::string_view> best{"", "$"};
    for (const auto& substitution : substitutions) {
      if (substitution.first.size() > best.first.size() && pattern.starts_with(substitution.first)) best = substitution;
    }
    text += best.second;
    pattern.remove_prefix(best.first.size());
  }
  return text += pattern;
}

std::string CExpression::operand() const {
  bool is_loose = text.find_first_of("-!~*") == 0;
  int depth = 0;
  for (const char letter : text) {
    if (letter == '(' || letter == '[' || letter == '{') ++depth;
    if (letter == ')' || letter == ']' || letter == '}') --depth;
    is_loose = is_loose || (letter == ' ' && depth == 0);
  }
  // A vector may be indexed, which binds more tightly than a cast.
  return is_loose || (width > 1 && text.starts_with('(')) ? "(" + text + ")" : text;
}

std::string CSpeller::type(DType dtype, int width) {
  dtype = held_as(dtype, width);
  const auto found = dialect_.types.find(dtype);
  ensure(found != dialect_.types.end(), "a dialect names every dtype of its target");
  if (width == 1) return found->second.scalar;
  vectors_.emplace(dtype, width);
  return found->second.vector + std::to_string(width);
}

std::string CSpeller::memory_type(DType dtype, int width) {
  return fill_pattern(dialect_.memory_type, {{"T", type(dtype, width)}});
}

std::string CSpeller::definitions() {
  if (dialect_.vector_definition.empty()) return {};
  std::string text;
  for (const auto& [dtype, width] : vectors_) {
    text += fill_pattern(dialect_.vector_definition, {{"T", type(dtype, width)},
                                                      {"element", type(dtype)},
                                                      {"width", std::to_string(width)},
                                                      {"bytes", std::to_string(width * itemsize(dtype))},
                                                      {"lanes", comma_list(CExpressions(width, {"x"}))}});
    text += '\n';
  }
  return text;
}

CExpression CSpeller::literal(Value value, DType dtype) {
  if (dtype == DType::kBool) return {value.bits != 0 ? "true" : "false", dtype};
  const auto bits = static_cast<int64_t>(encode(value, dtype));
  if (itemsize(dtype) < 4) return {fmt::format("({}){}", type(dtype), is_float(dtype) ? bits : value.bits), dtype};

  const std::string& suffix = dialect_.types.at(dtype).suffix;
  const bool is_wide = itemsize(dtype) == 8;
  if (is_unsigned(dtype)) return {fmt::format("{}{}", static_cast<uint64_t>(bits), suffix), dtype};
  if (is_int(dtype)) {
    // The least value has no literal, because its negation does not fit.
    const bool is_least = value.bits == (is_wide ? INT64_MIN : INT32_MIN);
    return {is_least ? fmt::format("{}{} - 1", value.bits + 1, suffix) : fmt::format("{}{}", value.bits, suffix),
            dtype};
  }
  const auto single = static_cast<float>(value.real());
  if (value.real() != 0 && !(is_wide ? std::isnormal(value.real()) : std::isnormal(single))) {
    const DType word = is_wide ? DType::kUInt64 : DType::kUInt32;
    return reinterpret({fmt::format("{:#x}{}", static_cast<uint64_t>(bits), dialect_.types.at(word).suffix), word},
                       dtype);
  }
  // These are the fewest digits that give the value back.
  const std::string digits = is_wide ? fmt::format("{}", value.real()) : fmt::format("{}", single);
  return {digits + (digits.find_first_of(".e") == std::string::npos ? ".0" : "") + suffix, dtype};
}

CExpression CSpeller::apply(std::string_view pattern, DType dtype, int width, const CExpressions& operands) {
  ensure(!pattern.empty(), "a dialect has a pattern for all that its target allows");
  const auto operand = [&](size_t i) { return i < operands.size() ? operands[i].operand() : ""; };
  return {fill_pattern(pattern, {{"0", operand(0)},
                                 {"1", operand(1)},
                                 {"2", operand(2)},
                                 {"T", type(dtype, width)},
                                 {"width", std::to_string(width)}}),
          dtype, width};
}

std::string CSpeller::special(const COperation& operation) const {
  return dialect_.special ? dialect_.special(operation) : "";
}

CExpression CSpeller::widened(const CExpression& value, int width) {
  if (value.width == width) return value;
  if (dialect_.splat.empty()) return pack(CExpressions(width, value));
  if (value.dtype != DType::kBool) return apply(dialect_.splat, value.dtype, width, {value});
  return apply(dialect_.splat, value.dtype, width, {{value.operand() + " ? -1 : 0"}});
}

CExpression CSpeller::lane(const CExpression& vector, int number) {
  if (vector.width == 1) return vector;
  const std::string pattern = fill_pattern(dialect_.lane, {{"number", std::to_string(number)},
                                                           {"digit", fmt::format("{:x}", number)},
                                                           {"letter", std::string(1, "xyzw"[number % 4])}});
  CExpression result = apply(pattern, vector.dtype, 1, {vector});
  if (vector.dtype == DType::kBool) result.text += " != 0";
  return result;
}

CExpression CSpeller::pack(const CExpressions& lanes) {
  if (lanes.size() == 1) return lanes[0];
  const auto is_first = [&](const CExpression& value) { return value.text == lanes[0].text; };
  if (!dialect_.splat.empty() && std::ranges::all_of(lanes, is_first))
    return widened(lanes[0], static_cast<int>(lanes.size()));
  CExpressions held = lanes;
  for (CExpression& value : held) {
    if (value.dtype == DType::kBool) value.text = value.operand() + " ? -1 : 0";
  }
  return apply(fill_pattern(dialect_.pack, {{"0", comma_list(held)}}), lanes[0].dtype, static_cast<int>(lanes.size()),
               {});
}

CExpression CSpeller::shuffle(const CExpression& a, const CExpression& b, int width, const Integers& picks) {
  if (picks.size() > 1 && a.width > 1 && a.width == b.width && !dialect_.shuffle.empty()) {
    return apply(fill_pattern(dialect_.shuffle, {{"2", fmt::format("{}", fmt::join(picks, ", "))}}), a.dtype,
                 static_cast<int>(picks.size()), {a, b});
  }
  CExpressions lanes;
  for (const int64_t pick : picks) {
    lanes.push_back(pick < width ? lane(a, static_cast<int>(pick)) : lane(b, static_cast<int>(pick - width)));
  }
  return pack(lanes);
}

std::string CSpeller::all_lanes(const CExpression& mask) {
  if (!dialect_.all_lanes.empty()) return apply(dialect_.all_lanes, mask.dtype, mask.width, {mask}).text;
  std::vector<std::string> lanes;
  for (int i = 0; i < mask.width; ++i) lanes.push_back(lane({mask.text, DType::kInt32, mask.width}, i).text);
  return fmt::format("{}", fmt::join(lanes, " & "));
}

CExpression CSpeller::lane_by_lane(Op op, DType dtype, int width, const CExpressions& operands) {
  CExpressions lanes;
  for (int i = 0; i < width; ++i) {
    CExpressions scalars;
    for (const CExpression& operand : operands) scalars.push_back(lane(operand, i));
    lanes.push_back(elementwise(op, dtype, 1, scalars));
  }
  return pack(lanes);
}

CExpression CSpeller::convert(const CExpression& value, DType to) {
  const DType from = held_as(value.dtype, value.width);
  const DType held = held_as(to, value.width);
  if (from == held) return {value.text, to, value.width};
  if (value.width == 1) return apply("($T)$0", to, 1, {value});
  // OpenCL's conversions are calls, which pass two words as a double. Under AVX-512, LLVM never finishes compiling a
  // count of eight flags that goes through those.
  const bool keeps_bits = is_int(from) && is_int(held) && itemsize(from) == itemsize(held);
  const std::string& pattern = keeps_bits ? dialect_.vector_bitcast : dialect_.vector_cast;
  return apply(fill_pattern(pattern, {{"F", type(from, value.width)}}), to, value.width, {value});
}

CExpression CSpeller::reinterpret(const CExpression& value, DType to) {
  const auto is_held_as_float = [](DType dtype) { return is_float(held_as(dtype, 1)); };
  if (is_held_as_float(value.dtype) == is_held_as_float(to)) return convert(value, to);
  const std::string& pattern = value.width == 1 ? dialect_.bitcast : dialect_.vector_bitcast;
  return apply(fill_pattern(pattern, {{"F", type(value.dtype, value.width)}}), to, value.width, {value});
}

CExpression CSpeller::choose(const CExpression& condition, const CExpression& a, const CExpression& b) {
  if (condition.width == 1) return apply("$0 ? $1 : $2", a.dtype, a.width, {condition, a, b});
  const CExpression mask = convert(condition, mask_dtype(a.dtype));
  return apply(fill_pattern(dialect_.select, {{"M", type(mask.dtype, mask.width)}}), a.dtype, a.width, {mask, a, b});
}

CExpression CSpeller::without_sign(const CExpression& value) {
  const DType word = mask_dtype(value.dtype);
  const CExpression rest = literal({bounds_of(word).max}, word);
  return reinterpret(elementwise(Op::kAnd, word, value.width, {reinterpret(value, word), rest}), value.dtype);
}

CExpression CSpeller::call(Op op, const CExpressions& operands) {
  const CExpression& first = operands[0];
  const std::string function = fill_pattern(
      dialect_.function, {{"name", function_name(op)}, {"suffix", first.dtype == DType::kFloat32 ? "f" : ""}});
  return {fmt::format("{}({})", function, comma_list(operands)), first.dtype, first.width};
}

CExpression CSpeller::elementwise(Op op, DType dtype, int width, CExpressions operands) {
  const DType from = operands[0].dtype;
  const CExpressions given = operands;
  for (CExpression& operand : operands) operand = widened(operand, width);
  if (const std::string better = special({op, dtype, from, width}); !better.empty())
    return apply(better, dtype, width, operands);

  switch (op) {
    case Op::kCast:
      if (from != DType::kFloat16 && dtype != DType::kFloat16) return convert(operands[0], dtype);
      if (width > 1) return lane_by_lane(op, dtype, width, given);
      return apply(from == DType::kFloat16 ? dialect_.widen_float16 : dialect_.narrow_to_float16, dtype, 1, operands);
    case Op::kBitcast: return reinterpret(operands[0], dtype);
    case Op::kWhere: return choose(given[0], operands[1], operands[2]);
    case Op::kNeg: return apply("-$0", dtype, width, operands);
    case Op::kAbs:
      if (width == 1 || dialect_.has_vector_functions) break;
      return without_sign(operands[0]);
    case Op::kNot: return apply(dtype == DType::kBool && width == 1 ? "!$0" : "~$0", dtype, width, operands);
    default: break;
  }
  const std::string_view symbol = binary_operator(op, from);
  if (symbol.empty()) {
    ensure(is_float(dtype), "a portable listing has only the ops that it promises");
    return width == 1 || dialect_.has_vector_functions ? call(op, operands) : lane_by_lane(op, dtype, width, given);
  }
  // The languages themselves widen a number on the right.
  const CExpression& right = from == DType::kBool ? operands[1] : given[1];
  const std::string text = fmt::format("{} {} {}", operands[0].operand(), symbol, right.operand());
  return info(op).compares && width > 1 ? convert({text, mask_dtype(from), width}, dtype)
                                        : CExpression{text, dtype, width};
}

}  // namespace gradine::internal
