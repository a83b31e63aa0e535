#include "symbolic/simplify.h"

#include <algorithm>
#include <cmath>

#include "ir/evaluate.h"
#include "symbolic/index.h"

namespace gradine::internal {
namespace {

constexpr size_t kMaxProductTerms = 6;

bool is_const(const Node& node) { return node.is(Op::kConst); }

/// `node` as an index, looking through a cast that loses nothing; no node if it is not one.
Node as_index(const Node& node) {
  if (is_index(node)) return node;
  if (!is_int(node.dtype()) || node.dtype() == DType::kUInt64 || node.dtype() == DType::kInt64) return {};
  if (is_const(node)) return integer(node.as<Value>().bits);
  return node.is(Op::kCast) && is_index(node[0]) && node[0].bounds() == node.bounds() ? node[0] : Node();
}

/// A bound on every part of `sum`. The whole may be far smaller, where they cancel.
double reach(const Sum& sum) {
  const auto size = [](int64_t value) { return std::fabs(static_cast<double>(value)); };
  double total = size(sum.constant);
  for (const auto& [atom, coefficient] : sum.terms) {
    total += size(coefficient) * std::max(size(atom.bounds().min), size(atom.bounds().max));
  }
  return total;
}

/// Whether multiplying out overflows nothing and gives few terms. A chain of products would otherwise grow
/// exponentially.
bool can_multiply_out(const Sum& a, const Sum& b) {
  return reach(a) * reach(b) <= 0x1p60 && a.terms.size() * b.terms.size() <= kMaxProductTerms;
}

Node index_result(Op op, const Node& a, const Node& b) {
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return can_multiply_out(Sum(a), Sum(b)) ? a * b : Node();
    case Op::kFloorDiv: return a / b;
    case Op::kMod: return a % b;
    case Op::kMin: return minimum(a, b);
    case Op::kMax: return maximum(a, b);
    case Op::kLess: return less(a, b);
    case Op::kLessEqual: return less(a, b + 1);
    default: return {};
  }
}

/// Integer arithmetic that provably does not wrap is index arithmetic.
Node index_algebra(const Node& node) {
  const Node a = as_index(node[0]);
  const Node b = a ? as_index(node[1]) : Node();
  const Node result = b ? index_result(node.op(), a, b) : Node();
  if (!result || result.dtype() == DType::kBool) return result;
  const Bounds limits = bounds_of(node.dtype());
  if (!is_index(result) || !result.bounds().within(limits.min, limits.max)) return {};
  return is_const(result) ? constant(result.as<Value>(), node.dtype()) : cast(result, node.dtype());
}

Node normalize_sum(const Node& node) {
  const auto& coefficients = node.as<Integers>();
  Sum sum;
  sum.constant = coefficients.back();
  for (size_t i = 0; i + 1 < coefficients.size(); ++i) sum.add(node[i], coefficients[i]);
  return sum.node();
}

/// Whether `node` is a short chain of comparisons of indices.
bool is_index_mask(const Node& node) {
  const Node* link = &node;
  for (int depth = 0; depth < 32 && link->is(Op::kAnd) && (*link)[1].is(Op::kLess); ++depth) link = &(*link)[0];
  return link->is(Op::kLess) && is_index((*link)[0]);
}

/// Masks over indices are kept in normal form. Other conjunctions could be any size, and are left alone.
Node normalize_mask(const Node& node) {
  return is_index_mask(node[0]) && is_index_mask(node[1]) ? both(node[0], node[1]) : Node();
}

Node negate_mask(const Node& node) { return node.dtype() == DType::kBool ? negation(node[0]) : Node(); }

Node skip_exact_cast(const Node& node) {
  if (node.dtype() == node[0].dtype()) return node[0];
  if (!node[0].is(Op::kCast)) return {};
  const Node& source = node[0][0];
  const DType middle = node[0].dtype();
  const bool exact = is_float(source.dtype())
                         ? is_float(middle) && itemsize(middle) > itemsize(source.dtype())
                         : !is_float(middle) && source.bounds() == node[0].bounds() && source.bounds() != Bounds{};
  return exact ? simplify_root(cast(source, node.dtype())) : Node();
}

Node skip_bitcast(const Node& node) { return node[0].is(Op::kBitcast) ? bitcast(node[0][0], node.dtype()) : Node(); }

Node where_into_load(const Node& node) {
  const Node& read = node[1];
  if (!read.is(Op::kLoad) || !is_const(node[2])) return {};
  // A condition on data stays outside a plain load, which would otherwise have to wait for it.
  if (is_true(read[2]) ? !is_index_mask(node[0]) : read[2] != node[0] && read[3] != node[2]) return {};
  return simplify_root(load(read[0], read[1], both(read[2], node[0]), node[2]));
}

Node dead_load(const Node& node) {
  if (is_false(node[2])) return node[3];
  return is_true(node[2]) ? load(node[0], node[1]) : Node();
}

std::vector<Rule> make_rules() {
  using namespace patterns;
  std::vector<Rule> rules;
  for (const Op op :
       {Op::kAdd, Op::kSub, Op::kMul, Op::kFloorDiv, Op::kMod, Op::kMin, Op::kMax, Op::kLess, Op::kLessEqual}) {
    rules.emplace_back("index-algebra", any(op), &index_algebra);
  }
  // clang-format off
  // NOLINTBEGIN(misc-redundant-expression)
  rules.insert(rules.end(), {
      {"add-zero",         x + 0,                        x,  kForIntegers},  // for floats, -0 + 0 is 0
      {"sub-zero",         x - 0,                        x},
      {"sub-self",         x - x,                        0,  kForIntegers},
      {"add-constants",    (x + c0) + c1,                x + (c0 + c1), kForIntegers},
      {"add-negated",      x + -y,                       x - y},
      {"sub-negated",      x - -y,                       x + y},
      {"double-negation",  -(-x),                        x},
      {"mul-one",          x * 1,                        x},
      {"mul-zero",         x * 0,                        0,  kForIntegers},
      {"mul-constants",    (x * c0) * c1,                x * (c0 * c1), kForIntegers},
      {"div-one",          op(Op::kDiv, x, 1),           x},
      {"floordiv-one",     x / 1,                        x},
      {"mod-one",          x % 1,                        0},
      {"rejoin-div-mod",   x / c0 * c0 + x % c0,         x},
      {"nested-mod",       x % c0 % c1,                  x % c1, when(c0 > 0 && c1 > 0 && equal(c0 % c1, 0))},
      {"max-self",         op(Op::kMax, x, x),           x},
      {"min-self",         op(Op::kMin, x, x),           x},
      {"double-not",       !!x,                          x},
      {"and-zero",         x && 0,                       0},
      {"and-ones",         x && -1,                      x},
      {"and-self",         x && x,                       x},
      {"or-zero",          x || 0,                       x},
      {"or-ones",          x || -1,                      -1},
      {"or-self",          x || x,                       x},
      {"xor-zero",         x ^ 0,                        x},
      {"xor-self",         x ^ x,                        0},
      {"shl-zero",         op(Op::kShl, x, 0),           x},
      {"shr-zero",         op(Op::kShr, x, 0),           x},
      {"where-true",       where(1, x, y),               x},
      {"where-false",      where(0, x, y),               y},
      {"where-same",       where(p, x, x),               x},
      {"where-not",        where(!p, x, y),              where(p, y, x)},
      {"where-as-and",     where(p, q, 0),               p && q},
      {"where-repeated",   where(p, where(p, x, y), z),  where(p, x, z)},
      {"where-nested",     where(p, where(q, x, y), y),  where(p && q, x, y)},
      {"where-into-load",  any(Op::kWhere),              &where_into_load},
      {"normalize-sum",    any(Op::kLinear),             &normalize_sum},
      {"normalize-mask",   any(Op::kAnd),                &normalize_mask},
      {"negate-mask",      any(Op::kNot),                &negate_mask},
      {"skip-exact-cast",  any(Op::kCast),               &skip_exact_cast},
      {"skip-bitcast",     any(Op::kBitcast),            &skip_bitcast},
      {"dead-load",        any(Op::kLoad),               &dead_load},
  });
  // NOLINTEND(misc-redundant-expression)
  // clang-format on
  return rules;
}

size_t size_of(const Node& node) { return topological_order(node).size(); }

/// Rewrites `expression` in terms of a stand-in for `index` that has tighter bounds.
Node simplify_within(const Node& expression, const Node& index, Bounds bounds) {
  const Sum sum(index);
  const auto unit = std::ranges::find_if(sum.terms, [](const auto& term) { return std::abs(term.coefficient) == 1; });
  if (unit == sum.terms.end() || bounds.min > bounds.max) return expression;
  const Node stand_in = Node::make(Op::kArgument, DType::kInt64, {}, {}, Symbol{-1, bounds});
  const Node solved = (stand_in - (index - unit->atom * unit->coefficient)) * unit->coefficient;
  const Node result = substitute(substitute(expression, {{unit->atom, solved}}), {{stand_in, index}});
  return size_of(result) < size_of(expression) ? result : expression;
}

}  // namespace

const RuleSet& simplification_rules() {
  static const auto* const rules = new RuleSet(make_rules());
  return *rules;
}

Node simplify_root(const Node& node) {
  if (is_const(node) || !node.shape().empty()) return node;
  if (node.bounds().min == node.bounds().max) return constant(Value{node.bounds().min}, node.dtype());
  if (is_elementwise(node.op()) && std::ranges::all_of(node.operands(), is_const)) {
    std::vector<Value> values;
    for (const Node& operand : node.operands()) values.push_back(operand.as<Value>());
    return constant(evaluate(node, values), node.dtype());
  }
  const Node rewritten = simplification_rules().rewrite(node, simplify_root);
  return rewritten ? rewritten : node;
}

Node simplify(const Node& root) {
  return Transform([](const Node& node, auto operands) { return simplify_root(node.with(operands)); })(root);
}

Transform substitution(const Replacements& replacements) {
  uint64_t counters = 0;
  bool only_counters = true;
  for (const auto& replacement : replacements) {
    counters |= replacement.first.counters();
    only_counters = only_counters && replacement.first.counters() != 0;
  }
  Transform transform(
      [](const Node& node, std::span<const Node> operands) {
        const Node rebuilt = node.with(operands);
        return rebuilt == node ? node : simplify_root(rebuilt);
      },
      [=](const Node& node) { return only_counters && (node.counters() & counters) == 0; });
  for (const auto& [from, to] : replacements) transform.replace(from, to);
  return transform;
}

Node simplify_given(const Node& expression, const Node& mask) {
  const Nodes conditions = conjuncts(mask);
  Replacements known;
  for (const Node& condition : conditions) known.emplace_back(condition, boolean(true));
  Node result = substitute(expression, known);
  for (const Node& condition : conditions) {
    if (!condition.is(Op::kLess) || !is_index(condition[0]) || !is_const(condition[1])) continue;
    const Node& index = condition[0];
    Bounds bounds{index.bounds().min, condition[1].bounds().min - 1};
    const Node negated = index * -1;
    for (const Node& other : conditions) {
      if (other.is(Op::kLess) && other[0] == negated && is_const(other[1])) bounds.min = 1 - other[1].bounds().min;
    }
    result = simplify_within(result, index, bounds);
  }
  return result;
}

int64_t bound_value(const Node& expression) {
  NodeMap<Value> values;
  for (const Node& node : topological_order(expression)) {
    std::vector<Value> operands;
    for (const Node& operand : node.operands()) operands.push_back(values.at(operand));
    if (!operands.empty()) {
      values[node] = evaluate(node, operands);
    } else {
      values[node] = {node.is(Op::kVariable) ? node.as<Binding>().value : node.bounds().max};
    }
  }
  return values.at(expression).bits;
}

}  // namespace gradine::internal
