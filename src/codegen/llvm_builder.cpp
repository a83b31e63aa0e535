#include "codegen/llvm_builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/evaluate.h"

namespace gradine::internal {

std::string LlvmValue::type() const { return llvm_type(dtype, width); }

std::string llvm_type(DType dtype, int64_t width) {
  std::string element = llvm_suffix(dtype, 0);
  if (dtype == DType::kFloat16) element = "half";
  if (dtype == DType::kFloat32) element = "float";
  if (dtype == DType::kFloat64) element = "double";
  return width == 0 ? element : fmt::format("<{} x {}>", width, element);
}

std::string llvm_suffix(DType dtype, int64_t width) {
  std::string element =
      fmt::format("{}{}", is_float(dtype) ? 'f' : 'i', dtype == DType::kBool ? 1 : 8 * itemsize(dtype));
  return width == 0 ? element : fmt::format("v{}{}", width, element);
}

LlvmValue llvm_constant(Value value, DType dtype, int64_t width) {
  // LLVM reads integers as signed, and floats of any size as the bits of a double.
  const int spare = 64 - 8 * itemsize(dtype);
  const auto bits = static_cast<uint64_t>(value.bits);
  const LlvmValue element{
      is_float(dtype) ? fmt::format("0x{:016X}", bits) : std::to_string(static_cast<int64_t>(bits << spare) >> spare),
      dtype};
  if (width == 0) return element;
  return {fmt::format("<{}>", fmt::join(std::vector(width, element.typed()), ", ")), dtype, width};
}

void LlvmBuilder::append(std::string& text, std::string_view line) {
  text.append(line.ends_with(':') ? "" : "  ").append(line).append("\n");
}

LlvmValue LlvmBuilder::pure(DType dtype, int64_t width, size_t depth, const std::string& instruction) {
  Scope& scope = scopes_[depth];
  const auto [entry, is_new] = scope.names.try_emplace(instruction);
  if (is_new) {
    entry->second = "%v" + fresh_name();
    append(scope.text, fmt::format("{} = {}", entry->second, instruction));
  }
  return {entry->second, dtype, width, depth};
}

LlvmValue LlvmBuilder::binary(std::string_view opcode, const LlvmValue& a, const LlvmValue& b) {
  return pure(a.dtype, a.width, std::max(a.depth, b.depth), fmt::format("{} {}, {}", opcode, a.typed(), b.name));
}

LlvmValue LlvmBuilder::compare(std::string_view predicate, const LlvmValue& a, const LlvmValue& b) {
  LlvmValue result = binary(fmt::format("{}cmp {}", is_float(a.dtype) ? 'f' : 'i', predicate), a, b);
  result.dtype = DType::kBool;
  return result;
}

LlvmValue LlvmBuilder::select(const LlvmValue& condition, const LlvmValue& a, const LlvmValue& b) {
  return pure(a.dtype, a.width, std::max({condition.depth, a.depth, b.depth}),
              fmt::format("select {}, {}, {}", condition.typed(), a.typed(), b.typed()));
}

LlvmValue LlvmBuilder::convert(std::string_view opcode, const LlvmValue& value, DType dtype) {
  if (llvm_type(dtype) == llvm_type(value.dtype)) return {value.name, dtype, value.width, value.depth};
  return pure(dtype, value.width, value.depth,
              fmt::format("{} {} to {}", opcode, value.typed(), llvm_type(dtype, value.width)));
}

LlvmValue LlvmBuilder::call(const std::string& function, DType dtype, const std::vector<LlvmValue>& arguments) {
  std::vector<std::string> types;
  std::vector<std::string> values;
  size_t deepest = 0;
  for (const LlvmValue& argument : arguments) {
    types.push_back(argument.type());
    values.push_back(argument.typed());
    deepest = std::max(deepest, argument.depth);
  }
  const int64_t width = arguments[0].width;
  declare(fmt::format("declare {} @{}({})", llvm_type(dtype, width), function, fmt::join(types, ", ")));
  return pure(dtype, width, deepest,
              fmt::format("call {} @{}({})", llvm_type(dtype, width), function, fmt::join(values, ", ")));
}

LlvmValue LlvmBuilder::widened(const LlvmValue& value, int64_t width) {
  if (value.width == width) return value;
  if (!value.name.starts_with('%'))
    return {fmt::format("<{}>", fmt::join(std::vector(width, value.typed()), ", ")), value.dtype, width};
  const std::string type = llvm_type(value.dtype, width);
  const LlvmValue first =
      pure(value.dtype, width, value.depth, fmt::format("insertelement {} poison, {}, i32 0", type, value.typed()));
  return pure(value.dtype, width, value.depth,
              fmt::format("shufflevector {}, {} poison, <{} x i32> zeroinitializer", first.typed(), type, width));
}

LlvmValue LlvmBuilder::extract(const LlvmValue& vector, int64_t lane) {
  return pure(vector.dtype, 0, vector.depth, fmt::format("extractelement {}, i32 {}", vector.typed(), lane));
}

LlvmValue LlvmBuilder::pack(const std::vector<LlvmValue>& lanes) {
  LlvmValue vector{"poison", lanes[0].dtype, std::ssize(lanes)};
  for (size_t i = 0; i < lanes.size(); ++i) {
    vector = pure(vector.dtype, vector.width, std::max(vector.depth, lanes[i].depth),
                  fmt::format("insertelement {}, {}, i32 {}", vector.typed(), lanes[i].typed(), i));
  }
  return vector;
}

void LlvmBuilder::close() {
  const std::string text = std::move(scopes_.back().text);
  scopes_.pop_back();
  scopes_.back().text += text;
}

std::string LlvmBuilder::declarations() const { return fmt::format("{}\n", fmt::join(declarations_, "\n")); }

}  // namespace gradine::internal
