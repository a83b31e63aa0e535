#include "export/size_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/c_speller.h"
#include "ir/walk.h"
#include "support/fail.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

constexpr size_t kLongestName = 32;

/// Every quotient is exact, because JavaScript does not round one.
std::string_view size_pattern(Op op) {
  switch (op) {
    case Op::kAdd: return "($0 + $1)";
    case Op::kSub: return "($0 - $1)";
    case Op::kMul: return "($0 * $1)";
    case Op::kRem: return "($0 % $1)";
    case Op::kDiv: return "(($0 - $0 % $1) / $1)";
    case Op::kMod: return "(($0 % $1 + $1) % $1)";
    case Op::kFloorDiv: return "(($0 - ($0 % $1 + $1) % $1) / $1)";
    case Op::kMax: return "($0 > $1 ? $0 : $1)";
    case Op::kMin: return "($0 < $1 ? $0 : $1)";
    case Op::kLess: return "($0 < $1)";
    case Op::kLessEqual: return "($0 <= $1)";
    case Op::kEqual: return "($0 == $1)";
    case Op::kNotEqual: return "($0 != $1)";
    case Op::kAnd: return "($0 & $1)";
    case Op::kOr: return "($0 | $1)";
    case Op::kWhere: return "($0 ? $1 : $2)";
    default: fail<ValueError>("export: a symbolic size uses {}, which exported code cannot work out", info(op).name);
  }
}

bool may_divide_by_zero(const Node& node) {
  const bool divides = node.is(Op::kDiv) || node.is(Op::kRem) || node.is(Op::kFloorDiv) || node.is(Op::kMod);
  return divides && node[1].bounds().min <= 0 && node[1].bounds().max >= 0;
}

std::string linear_text(const Integers& coefficients, const std::vector<std::string>& terms) {
  std::string text;
  const auto add = [&](int64_t coefficient, std::string_view term) {
    text += text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    if (term.empty() || std::abs(coefficient) != 1) text += std::to_string(std::abs(coefficient));
    if (!term.empty()) text += fmt::format("{}{}", std::abs(coefficient) != 1 ? " * " : "", term);
  };
  for (size_t i = 0; i < terms.size(); ++i) add(coefficients[i], terms[i]);
  if (coefficients.back() != 0) add(coefficients.back(), "");
  return "(" + text + ")";
}

std::string node_text(const Script& script, const Node& node, std::vector<std::string> operands) {
  if (node.is(Op::kConst)) return std::to_string(node.as<Value>().bits);
  if (node.is(Op::kLinear)) return linear_text(node.as<Integers>(), operands);
  if (node.is(Op::kVariable)) {
    const size_t position = std::ranges::find(script.sizes, node) - script.sizes.begin();
    if (position < script.sizes.size()) return size_name(script, position);
    return fmt::format("({})", node.as<Binding>().value);  // the function bound it itself
  }
  operands.resize(3);
  return fill_pattern(size_pattern(node.op()), {{"0", operands[0]}, {"1", operands[1]}, {"2", operands[2]}});
}

std::string expression_text(const Script& script, const Node& root) {
  NodeMap<std::string> texts;
  for (const Node& node : topological_order(root)) {
    std::vector<std::string> operands;
    for (const Node& operand : node.operands()) operands.push_back(texts.at(operand));
    texts[node] = node_text(script, node, std::move(operands));
  }
  return texts.at(root);
}

}  // namespace

std::string size_name(const Script& script, size_t position) {
  std::string name = fmt::format("size{}", position);
  bool begins_word = true;
  for (const char letter : script.sizes[position].as<Binding>().name) {
    const bool is_plain = is_ascii_letter(letter) || is_ascii_digit(letter);
    if (is_plain && name.size() < kLongestName) name.append(begins_word ? "_" : "") += letter;
    begins_word = !is_plain;
  }
  return name;
}

std::string size_text(const Script& script, const Dim& size) { return expression_text(script, expression_of(size)); }

std::string shape_text(const Script& script, const Shape& shape) {
  std::vector<std::string> sizes;
  for (const Dim& size : shape) sizes.push_back(size_text(script, size));
  return fmt::format("{}", fmt::join(sizes, ", "));
}

std::vector<std::string> size_faults(const Script& script) {
  std::vector<std::string> faults;
  const auto add = [&](std::string fault) {
    if (std::ranges::count(faults, fault) == 0) faults.push_back(std::move(fault));
  };
  for (size_t i = 0; i < script.sizes.size(); ++i) {
    const Bounds bounds = script.sizes[i].bounds();
    add(fmt::format("{0} < {1} || {0} > {2}", size_name(script, i), bounds.min, bounds.max));
  }
  std::vector<Dim> sizes = script.assumptions;
  for (const auto* ports : {&script.inputs, &script.outputs}) {
    for (const Script::Port& port : *ports) sizes.insert(sizes.end(), port.shape.begin(), port.shape.end());
  }
  for (const Dim& size : sizes) {
    for (const Node& node : topological_order(expression_of(size))) {
      if (may_divide_by_zero(node)) add(expression_text(script, node[1]) + " == 0");
    }
    if (size.min() < 0) add(size_text(script, size) + " < 0");
  }
  return faults;
}

}  // namespace gradine::internal
