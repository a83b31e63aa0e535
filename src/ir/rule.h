// Rewrite rules as data, and the one matcher that reads them.
//
//   const Rule rule{"nested-div", x / c0 / c1, x / (c0 * c1), when(c0 > 0 && c1 > 0)};
//
// In a pattern, x, y and z match anything, p and q match bools, c0 and c1 match constants, and a number matches that
// constant in any dtype. A name that stands twice matches the same node twice. Commutative ops match either way round.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "ir/node.h"

namespace gradine::internal {

struct Pattern {
  enum class Kind : uint8_t { kNone, kAny, kBool, kConstant, kNumber, kOp };

  Pattern() = default;
  Pattern(int number) : kind(Kind::kNumber), number(number) {}
  Pattern(Kind kind, int slot) : kind(kind), number(slot) {}
  Pattern(Op op, std::vector<Pattern> operands) : kind(Kind::kOp), op(op), operands(std::move(operands)) {}

  Kind kind = Kind::kNone;
  int number = 0;  // or a name's slot
  Op op{};
  std::vector<Pattern> operands;
};

/// What each name matched, by slot.
using Captures = std::array<Node, 7>;

struct Condition {
  Domain domain = Domain::kAny;  // of the node that is replaced
  Pattern guard = {};            // over the constants
};

struct Rule {
  /// For where algebra runs out. It gives no node to decline.
  using Function = Node (*)(const Node& matched);

  Rule(std::string_view name, Pattern from, Pattern to, Condition condition = {})
      : name(name), from(std::move(from)), to(std::move(to)), condition(std::move(condition)) {}
  template <std::same_as<Function> F>  // so that a replacement of 0 is not taken for a null function
  Rule(std::string_view name, Pattern from, F function) : name(name), from(std::move(from)), function(function) {}

  std::string_view name;
  Pattern from;
  Pattern to;
  Condition condition;
  Function function = nullptr;
};

/// Rules indexed by their root op, and tried in order.
class RuleSet {
 public:
  /// `finish` is applied to each node that a replacement builds.
  using Finish = Node (*)(const Node&);
  explicit RuleSet(std::vector<Rule> rules);

  /// What the first rule that applies to `node` makes of it, or no node.
  Node rewrite(const Node& node, Finish finish) const;
  const std::vector<Rule>& rules() const { return rules_; }

 private:
  std::vector<Rule> rules_;
  std::array<std::vector<size_t>, kOpCount> by_op_;
};

Node apply_rule(const Rule& rule, const Node& node, RuleSet::Finish finish);
/// Builds `pattern` from `captures`. A number takes its neighbours' dtype, or else `dtype`.
Node instantiate(const Pattern& pattern, const Captures& captures, DType dtype, RuleSet::Finish finish);
std::string to_string(const Pattern& pattern);

namespace patterns {

inline const Pattern x{Pattern::Kind::kAny, 0}, y{Pattern::Kind::kAny, 1}, z{Pattern::Kind::kAny, 2};
inline const Pattern p{Pattern::Kind::kBool, 3}, q{Pattern::Kind::kBool, 4};
inline const Pattern c0{Pattern::Kind::kConstant, 5}, c1{Pattern::Kind::kConstant, 6};

inline Pattern operator-(const Pattern& a) { return {Op::kNeg, {a}}; }
inline Pattern operator!(const Pattern& a) { return {Op::kNot, {a}}; }
inline Pattern operator+(const Pattern& a, const Pattern& b) { return {Op::kAdd, {a, b}}; }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return {Op::kSub, {a, b}}; }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return {Op::kMul, {a, b}}; }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return {Op::kFloorDiv, {a, b}}; }
inline Pattern operator%(const Pattern& a, const Pattern& b) { return {Op::kMod, {a, b}}; }
inline Pattern operator^(const Pattern& a, const Pattern& b) { return {Op::kXor, {a, b}}; }
inline Pattern operator&&(const Pattern& a, const Pattern& b) { return {Op::kAnd, {a, b}}; }
inline Pattern operator||(const Pattern& a, const Pattern& b) { return {Op::kOr, {a, b}}; }
inline Pattern operator<(const Pattern& a, const Pattern& b) { return {Op::kLess, {a, b}}; }
inline Pattern operator>(const Pattern& a, const Pattern& b) { return b < a; }
inline Pattern equal(const Pattern& a, const Pattern& b) { return {Op::kEqual, {a, b}}; }
inline Pattern where(const Pattern& a, const Pattern& b, const Pattern& c) { return {Op::kWhere, {a, b, c}}; }
inline Pattern op(Op op, const Pattern& a, const Pattern& b) { return {op, {a, b}}; }
/// Any node with this op.
inline Pattern any(Op op) { return {op, {}}; }

inline Condition when(Pattern guard) { return {Domain::kAny, std::move(guard)}; }
inline const Condition kForIntegers{Domain::kInteger};

}  // namespace patterns
}  // namespace gradine::internal
