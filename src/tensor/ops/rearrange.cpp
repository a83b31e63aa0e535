// Reshaping and permuting in einops notation.
#include <algorithm>
#include <cctype>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// For each axis, the names that it is made of. An axis of size 1 has none.
using Side = std::vector<std::vector<std::string>>;

constexpr std::string_view kDots = "...";

/// An ellipsis becomes `ellipsis_rank` names that no user can write.
Side parse_side(std::string_view text, int ellipsis_rank) {
  Side side;
  bool grouped = false;
  const auto add = [&](const std::string& name) {
    if (!grouped) side.emplace_back();
    if (name != "1") side.back().push_back(name);
  };
  const auto is_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c >= 0x80; };
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == (grouped ? ')' : '(')) {
      grouped = !grouped;
      if (grouped) side.emplace_back();
    } else if (text.substr(i).starts_with(kDots)) {
      for (int axis = 0; axis < ellipsis_rank; ++axis) add(fmt::format("...{}", axis));
      i += kDots.size() - 1;
    } else if (is_word(text[i])) {
      const auto end = std::find_if_not(text.begin() + i, text.end(), is_word);
      add(std::string(text.begin() + i, end));
      i = end - text.begin() - 1;
    } else if (text[i] != ' ') {
      fail<ValueError>("rearrange: unexpected '{}' in '{}'", text[i], text);
    }
  }
  if (grouped) fail<ValueError>("rearrange: a parenthesis is left open in '{}'", text);
  return side;
}

std::vector<std::string> names_of(const Side& side) {
  std::vector<std::string> names;
  for (const auto& group : side) names.insert(names.end(), group.begin(), group.end());
  return names;
}

}  // namespace

Tensor Tensor::rearrange(std::string_view formula, const std::map<std::string, Dim>& sizes) const {
  const size_t arrow = formula.find("->");
  if (arrow == std::string_view::npos) fail<ValueError>("rearrange: '{}' needs an arrow", formula);
  const int ellipsis_rank = ndim() - static_cast<int>(parse_side(formula.substr(0, arrow), 0).size());
  const Side from = parse_side(formula.substr(0, arrow), ellipsis_rank);
  const Side to = parse_side(formula.substr(arrow + 2), ellipsis_rank);
  if (std::ssize(from) != ndim())
    fail<ValueError>("rearrange: '{}' does not name the axes of {}", formula, to_string(shape()));
  const std::vector<std::string> names = names_of(from);
  const std::vector<std::string> moved = names_of(to);
  const auto once = [&](const std::string& name) { return std::count(names.begin(), names.end(), name) == 1; };
  if (!std::all_of(names.begin(), names.end(), once) ||
      !std::is_permutation(names.begin(), names.end(), moved.begin(), moved.end())) {
    fail<ValueError>("rearrange: each name must occur once on each side of '{}'", formula);
  }
  for (const auto& given : sizes) {
    if (!once(given.first)) fail<ValueError>("rearrange: '{}' does not occur in '{}'", given.first, formula);
  }

  Tensor x = *this;
  for (int axis = ndim() - 1; axis >= 0; --axis) {
    Shape parts;
    for (const std::string& name : from[axis]) parts.push_back(sizes.contains(name) ? sizes.at(name) : -1);
    if (std::count(parts.begin(), parts.end(), Dim(-1)) > 1)
      fail<ValueError>("rearrange: axis {} of '{}' needs all but one of its sizes given", axis, formula);
    x = x.unflatten(axis, parts);
  }
  std::vector<int> order;
  Shape result;
  for (const auto& group : to) {
    result.emplace_back(1);
    for (const std::string& name : group) {
      order.push_back(static_cast<int>(std::find(names.begin(), names.end(), name) - names.begin()));
      result.back() = result.back() * x.size(order.back());
    }
  }
  return reshaped(permuted(x, order), result);
}

}  // namespace gradine
