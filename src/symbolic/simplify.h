// Simplification of scalar expressions. It never changes a value: not a NaN, an infinity, a zero's sign or a wrap.
#pragma once

#include <utility>
#include <vector>

#include "ir/rule.h"
#include "ir/walk.h"

namespace gradine::internal {

const RuleSet& simplification_rules();

/// Simplifies a node whose operands are simplified.
Node simplify_root(const Node& node);
Node simplify(const Node& root);

/// An elementwise op over simplified operands, simplified.
inline Node build(Op op, std::initializer_list<Node> operands) { return simplify_root(elementwise(op, operands)); }
inline Node select(const Node& mask, const Node& a, const Node& b) { return build(Op::kWhere, {mask, a, b}); }

/// A transform that replaces nodes, all at once, and simplifies what is built on them.
using Replacements = std::vector<std::pair<Node, Node>>;
Transform substitution(const Replacements& replacements);
inline Node substitute(const Node& root, const Replacements& replacements) { return substitution(replacements)(root); }

/// An index or mask, no larger than `expression`, that equals it wherever `mask` holds.
Node simplify_given(const Node& expression, const Node& mask);

/// The value of an expression over bound variables.
int64_t bound_value(const Node& expression);

}  // namespace gradine::internal
