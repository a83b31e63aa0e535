#include "symbolic/index.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ir/walk.h"
#include "support/arithmetic.h"

namespace gradine::internal {
namespace {

bool precedes(const Node& a, const Node& b) { return a.hash() < b.hash(); }

/// The positive constant by which `atom` divides, or takes a remainder; 0 if it is something else.
int64_t divisor_of(const Node& atom, Op op) {
  if (!atom.is(op) || !atom[1].is(Op::kConst) || !is_index(atom[0]) || !is_index(atom[1])) return 0;
  return std::max<int64_t>(atom[1].as<Value>().bits, 0);
}

Node folded(const Node& node) {
  const Bounds bounds = node.bounds();
  return bounds.min == bounds.max ? constant(Value{bounds.min}, node.dtype()) : node;
}

/// `low + high * base` as one index, where `low` is `x % base` and `high` is `x / base` or `x / base % digits`.
Node rejoined(const Node& low, const Node& high, int64_t base) {
  const int64_t quotient_by = divisor_of(high, Op::kFloorDiv);
  const int64_t digits = divisor_of(high, Op::kMod);
  if (quotient_by == 0 && digits == 0) return {};
  // Either side may have lost multiples of its divisor, so the dividend is guessed from each.
  std::array<Node, 3> guesses{low[0]};
  if (quotient_by != 0 && quotient_by % base == 0) guesses[1] = high[0] / (quotient_by / base);
  if (digits != 0) guesses[2] = high[0] * base + low;
  for (const Node& whole : guesses) {
    if (!whole || whole % base != low || (digits == 0 ? whole / base : whole / base % digits) != high) continue;
    if (digits == 0) return whole;
    Node joined = whole % (base * digits);
    if (std::ranges::count(find_all(joined, Op::kMod), low) == 0) return joined;
  }
  return {};
}

bool rejoin_once(Sum& sum) {
  for (const auto& [low, scale] : sum.terms) {
    const int64_t base = divisor_of(low, Op::kMod);
    if (base == 0) continue;
    for (const auto& [high, high_scale] : sum.terms) {
      const Node joined = high_scale % base == 0 && high_scale / base == scale ? rejoined(low, high, base) : Node();
      if (!joined) continue;
      Sum result = sum;
      result.add(low, -scale);
      result.add(high, -high_scale);
      result.add(joined, scale);
      sum = std::move(result);
      return true;
    }
  }
  return false;
}

/// Checking a guess builds sums, which are rejoined in turn and may hold the same two terms again. Limiting the nesting
/// and the rounds ends that, and can cost only a simplification.
void rejoin(Sum& sum) {
  constexpr int kMaxNesting = 2;
  thread_local int nesting = 0;
  struct Level {
    Level() { ++nesting; }
    ~Level() { --nesting; }
  };
  if (nesting == kMaxNesting) return;
  const Level level;
  for (size_t rounds = 2 * sum.terms.size(); rounds > 0 && rejoin_once(sum);) --rounds;
}

/// Splits `sum` into `factor * quotient + rest`, where no coefficient of `rest` is a multiple of `factor`.
std::pair<Sum, Sum> take_multiples(const Sum& sum, int64_t factor) {
  Sum quotient;
  Sum rest;
  for (const auto& [atom, coefficient] : sum.terms) {
    if (coefficient % factor == 0) {
      quotient.terms.push_back({atom, coefficient / factor});
    } else {
      rest.terms.push_back({atom, coefficient});
    }
  }
  quotient.constant = floor_divide(sum.constant, factor);
  rest.constant = floor_modulo(sum.constant, factor);
  return {quotient, rest};
}

/// `sum` as `factor * high + low` with 0 <= low < factor.
struct Digits {
  int64_t factor;
  Node high;
  Node low;
};

std::optional<Digits> split_at(const Sum& sum, int64_t factor) {
  const auto [quotient, rest] = take_multiples(sum, factor);
  const Node low = rest.node();
  const int64_t carry = floor_divide(low.bounds().min, factor);
  if (carry != floor_divide(low.bounds().max, factor)) return std::nullopt;
  return Digits{factor, quotient.node() + carry, low + -carry * factor};
}

/// The split at the largest factor of `divisor` that has one.
std::optional<Digits> split_digits(const Sum& sum, int64_t divisor) {
  std::vector<int64_t> factors{divisor};
  int64_t common = divisor;
  for (const Sum::Term& term : sum.terms) {
    factors.push_back(std::gcd(term.coefficient, divisor));
    common = std::gcd(common, term.coefficient);
  }
  factors.push_back(common);
  std::ranges::sort(factors, std::greater());
  for (const int64_t factor : factors) {
    if (factor == 1) break;
    if (auto digits = split_at(sum, factor)) return digits;
  }
  return std::nullopt;
}

/// Splits `index` into `quotient * divisor + rest` for a symbolic divisor, where that leaves 0 <= rest < divisor.
std::optional<std::pair<Node, Node>> split_by_symbol(const Node& index, const Node& divisor) {
  if (divisor.bounds().min <= 0) return std::nullopt;
  Sum quotient;
  Sum rest(index);
  for (const auto& [atom, coefficient] : Sum(index).terms) {
    if (atom != divisor && !(atom.is(Op::kMul) && (atom[0] == divisor || atom[1] == divisor))) continue;
    quotient.add(atom == divisor ? integer(1) : atom[atom[0] == divisor ? 1 : 0], coefficient);
    rest.add(atom, -coefficient);
  }
  const Node remainder = rest.node();
  if (!is_true(inside(remainder, divisor))) return std::nullopt;
  return std::pair(quotient.node(), remainder);
}

Node extremum(Op op, const Node& a, const Node& b) {
  const Bounds difference = (a - b).bounds();
  if (difference.max <= 0) return op == Op::kMin ? a : b;
  if (difference.min >= 0) return op == Op::kMin ? b : a;
  return precedes(a, b) ? elementwise(op, {a, b}) : elementwise(op, {b, a});
}

bool is_comparison(const Node& mask) {
  return mask.is(Op::kLess) && is_index(mask[0]) && mask[1].is(Op::kConst) && is_index(mask[1]);
}

}  // namespace

bool is_index(const Node& node) {
  constexpr int64_t kLimit = int64_t{1} << 60;
  return node.dtype() == DType::kInt64 && node.bounds().within(-kLimit, kLimit);
}

void Sum::add(const Node& index, int64_t times) {
  const auto add_term = [&](const Node& atom, int64_t coefficient) {
    const auto found = std::ranges::find(terms, atom, &Term::atom);
    if (found == terms.end()) {
      if (coefficient != 0) terms.push_back({atom, coefficient});
    } else if ((found->coefficient += coefficient) == 0) {
      terms.erase(found);
    }
  };
  if (index.bounds().min == index.bounds().max) {
    constant += index.bounds().min * times;
  } else if (index.is(Op::kLinear)) {
    const auto& coefficients = index.as<Integers>();
    for (size_t i = 0; i + 1 < coefficients.size(); ++i) add_term(index[i], coefficients[i] * times);
    constant += coefficients.back() * times;
  } else {
    add_term(index, times);
  }
}

int64_t Sum::coefficient(const Node& atom) const {
  const auto found = std::ranges::find(terms, atom, &Term::atom);
  return found == terms.end() ? 0 : found->coefficient;
}

Node Sum::node() const {
  Sum sum = *this;
  if (sum.terms.size() > 1) rejoin(sum);
  if (sum.terms.empty()) return integer(sum.constant);
  if (sum.terms.size() == 1 && sum.terms[0].coefficient == 1 && sum.constant == 0) return sum.terms[0].atom;
  std::ranges::sort(sum.terms, precedes, &Term::atom);
  Nodes atoms;
  Integers coefficients;
  for (Term& term : sum.terms) {
    atoms.push_back(std::move(term.atom));
    coefficients.push_back(term.coefficient);
  }
  coefficients.push_back(sum.constant);
  return Node::make(Op::kLinear, DType::kInt64, {}, atoms, std::move(coefficients));
}

Node operator+(const Node& a, const Node& b) {
  Sum sum(a);
  sum.add(b, 1);
  return sum.node();
}

Node operator+(const Node& a, int64_t b) {
  Sum sum(a);
  sum.constant += b;
  return sum.node();
}

Node operator-(const Node& a, const Node& b) {
  Sum sum(a);
  sum.add(b, -1);
  return sum.node();
}

Node operator*(const Node& a, int64_t b) {
  Sum sum;
  sum.add(a, b);
  return sum.node();
}

Node operator*(const Node& a, const Node& b) {
  const Sum left(a);
  const Sum right(b);
  Sum product;
  product.add(a, right.constant);
  for (const auto& [y, y_scale] : right.terms) {
    product.add(y, y_scale * left.constant);
    for (const auto& [x, x_scale] : left.terms) {
      product.add(precedes(x, y) ? elementwise(Op::kMul, {x, y}) : elementwise(Op::kMul, {y, x}), x_scale * y_scale);
    }
  }
  return product.node();
}

Node operator/(const Node& a, int64_t b) {
  if (b <= 0) return b == 0 ? integer(0) : a * -1 / -b;
  auto [quotient, rest] = take_multiples(Sum(a), b);
  if (const auto digits = split_digits(rest, b)) return quotient.node() + digits->high / (b / digits->factor);
  for (const auto& [atom, coefficient] : rest.terms) {
    const int64_t inner = divisor_of(atom, Op::kFloorDiv);
    if (inner == 0 || coefficient != 1) continue;
    Sum others = rest;
    others.add(atom, -1);
    const int64_t limit = (int64_t{1} << 59) / inner;
    if (b > limit || !others.node().bounds().within(-limit, limit)) continue;
    return quotient.node() + (atom[0] + others.node() * inner) / (inner * b);
  }
  const Node dividend = rest.node();
  if (const int64_t modulus = divisor_of(dividend, Op::kMod); modulus != 0 && modulus % b == 0) {
    return quotient.node() + dividend[0] / b % (modulus / b);
  }
  return quotient.node() + folded(elementwise(Op::kFloorDiv, {dividend, integer(b)}));
}

Node operator%(const Node& a, int64_t b) {
  if (b <= 0) return b == 0 ? a : (a * -1 % -b) * -1;
  const Sum rest = take_multiples(Sum(a), b).second;
  if (const auto digits = split_digits(rest, b)) {
    return digits->high % (b / digits->factor) * digits->factor + digits->low;
  }
  for (const auto& [atom, coefficient] : rest.terms) {
    const int64_t modulus = divisor_of(atom, Op::kMod);
    if (modulus == 0 || modulus % b != 0 || std::abs(coefficient) != 1) continue;
    Sum unwrapped = rest;
    unwrapped.add(atom, -coefficient);
    unwrapped.add(atom[0], coefficient);
    return unwrapped.node() % b;
  }
  return folded(elementwise(Op::kMod, {rest.node(), integer(b)}));
}

Node operator/(const Node& a, const Node& b) {
  if (b.is(Op::kConst)) return a / b.as<Value>().bits;
  const auto split = split_by_symbol(a, b);
  return split ? split->first : folded(elementwise(Op::kFloorDiv, {a, b}));
}

Node operator%(const Node& a, const Node& b) {
  if (b.is(Op::kConst)) return a % b.as<Value>().bits;
  const auto split = split_by_symbol(a, b);
  return split ? split->second : folded(elementwise(Op::kMod, {a, b}));
}

Node minimum(const Node& a, const Node& b) { return extremum(Op::kMin, a, b); }
Node maximum(const Node& a, const Node& b) { return extremum(Op::kMax, a, b); }

Node less(const Node& a, const Node& b) {
  Sum sum(a - b);
  const int64_t limit = -std::exchange(sum.constant, 0);
  const Node index = sum.node();
  if (index.bounds().max < limit || index.bounds().min >= limit) return boolean(index.bounds().max < limit);
  // factor * high + low < limit does not depend on `low` if the limit falls between two steps of `high`.
  for (const Sum::Term& term : sum.terms) {
    for (const int64_t factor : {std::abs(term.coefficient), index.alignment()}) {
      const auto digits = factor > 1 ? split_at(sum, factor) : std::nullopt;
      if (!digits) continue;
      const int64_t bound = ceil_divide(limit - digits->low.bounds().max, factor);
      if (bound == ceil_divide(limit - digits->low.bounds().min, factor)) return less(digits->high, integer(bound));
    }
  }
  if (const int64_t divisor = divisor_of(index, Op::kFloorDiv)) return less(index[0], integer(limit * divisor));
  return elementwise(Op::kLess, {index, integer(limit)});
}

Node negation(const Node& mask) {
  if (mask.is(Op::kConst)) return boolean(is_false(mask));
  if (mask.is(Op::kNot)) return mask[0];
  return is_comparison(mask) ? less(mask[1], mask[0] + 1) : elementwise(Op::kNot, {mask});
}

Nodes conjuncts(const Node& mask) {
  Nodes conditions;
  Nodes pending{mask};
  while (!pending.empty()) {
    const Node next = std::move(pending.back());
    pending.pop_back();
    if (next.is(Op::kAnd)) {
      pending.insert(pending.end(), next.operands().begin(), next.operands().end());
    } else if (!is_true(next)) {
      conditions.push_back(next);
    }
  }
  return conditions;
}

Node conjunction(Nodes conditions) {
  std::ranges::sort(conditions, precedes);
  conditions.erase(std::unique(conditions.begin(), conditions.end()), conditions.end());
  Node mask = boolean(true);
  for (const Node& condition : conditions) {
    if (is_false(condition)) return condition;
    const auto implies_it = [&](const Node& other) {
      return is_comparison(other) && other[0] == condition[0] && other[1].bounds().min < condition[1].bounds().min;
    };
    if (is_true(condition) || (is_comparison(condition) && std::ranges::any_of(conditions, implies_it))) continue;
    mask = is_true(mask) ? condition : elementwise(Op::kAnd, {mask, condition});
  }
  return mask;
}

Node both(const Node& a, const Node& b) {
  if (is_true(a) || is_true(b)) return is_true(a) ? b : a;
  Nodes conditions = conjuncts(a);
  for (Node& condition : conjuncts(b)) conditions.push_back(std::move(condition));
  return conjunction(std::move(conditions));
}

Node inside(const Node& index, const Node& size) { return both(less(integer(-1), index), less(index, size)); }

std::optional<int64_t> stride_along(const Node& index, const Node& counter) {
  int64_t stride = 0;
  for (const auto& [atom, coefficient] : Sum(index).terms) {
    if (atom == counter) {
      stride = coefficient;
    } else if (depends_on(atom, counter)) {
      return std::nullopt;
    }
  }
  return stride;
}

}  // namespace gradine::internal
