// By Fourier and Motzkin's elimination, rounding each inequality as integers allow. Quotients, remainders, extrema and
// selections are unknowns of their own, tied to their operands by inequalities or by trying each case.
#include "symbolic/prove.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "ir/walk.h"
#include "support/arithmetic.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

constexpr size_t kMostInequalities = 600;
constexpr int kMostCases = 6;
constexpr int kMostHalvings = 10'000;

/// The tightest constant for each list of coefficients, in: sum of coefficients times unknowns + constant >= 0.
class Inequalities {
 public:
  using Row = std::vector<int64_t>;

  void add(Row row, int64_t constant) {
    while (!row.empty() && row.back() == 0) row.pop_back();
    const int64_t divisor = std::accumulate(row.begin(), row.end(), int64_t{0}, std::gcd<int64_t, int64_t>);
    if (divisor == 0) {
      is_absurd_ |= constant < 0;
      return;
    }
    for (int64_t& each : row) each /= divisor;
    int64_t& tightest = rows_.try_emplace(std::move(row), INT64_MAX).first->second;
    tightest = std::min(tightest, floor_divide(constant, divisor));
  }

  bool have_no_solution() const {
    Inequalities left = *this;
    while (!left.is_absurd_ && !left.rows_.empty() && left.rows_.size() <= kMostInequalities)
      left = left.without(left.cheapest_unknown());
    return left.is_absurd_;
  }

 private:
  static int64_t at(const Row& row, size_t unknown) { return unknown < row.size() ? row[unknown] : 0; }

  bool is_equation(Row row, int64_t constant) const {
    for (int64_t& each : row) each = -each;
    const auto opposite = rows_.find(row);
    return opposite != rows_.end() && opposite->second == -constant;
  }

  /// Nothing is lost in eliminating one that an equation gives, or whose coefficients are all 1 on one side.
  size_t cheapest_unknown() const {
    struct Use {
      std::array<int64_t, 2> count{};
      std::array<int64_t, 2> largest{};
    };
    std::map<size_t, Use> uses;
    for (const auto& [row, constant] : rows_) {
      for (size_t unknown = 0; unknown < row.size(); ++unknown) {
        if (row[unknown] == 0) continue;
        if (row[unknown] == 1 && is_equation(row, constant)) return unknown;
        const size_t side = row[unknown] > 0 ? 0 : 1;
        ++uses[unknown].count[side];
        uses[unknown].largest[side] = std::max(uses[unknown].largest[side], std::abs(row[unknown]));
      }
    }
    return std::ranges::min_element(uses, {},
                                    [](const auto& entry) {
                                      const auto& [count, largest] = entry.second;
                                      return std::pair(std::min(largest[0], largest[1]), count[0] * count[1]);
                                    })
        ->first;
  }

  /// Such rows are most of those that elimination makes.
  bool follows_from_bounds(const Row& row, int64_t constant) const {
    __extension__ __int128 least = constant;
    for (size_t unknown = 0; unknown < row.size(); ++unknown) {
      if (row[unknown] == 0) continue;
      Row alone(unknown + 1);
      alone.back() = row[unknown] > 0 ? 1 : -1;
      const auto bound = rows_.find(alone);
      if (bound == rows_.end()) return false;
      least -= static_cast<decltype(least)>(bound->second) * std::abs(row[unknown]);
    }
    return least >= 0;
  }

  Inequalities without(size_t unknown) const {
    Inequalities result;
    for (const auto& [lower, lower_constant] : rows_) {
      if (at(lower, unknown) == 0) result.add(lower, lower_constant);
      if (at(lower, unknown) <= 0) continue;
      for (const auto& [upper, upper_constant] : rows_) {
        if (at(upper, unknown) >= 0) continue;
        bool overflows = false;  // then it is left out, which can only lose a proof
        const auto combined = [&](int64_t a, int64_t b) {
          overflows |= __builtin_mul_overflow(a, -upper[unknown], &a) ||
                       __builtin_mul_overflow(b, lower[unknown], &b) || __builtin_add_overflow(a, b, &a) ||
                       a == INT64_MIN;
          return a;
        };
        Row row(std::max(lower.size(), upper.size()));
        for (size_t i = 0; i < row.size(); ++i) row[i] = combined(at(lower, i), at(upper, i));
        const int64_t constant = combined(lower_constant, upper_constant);
        if (!overflows && !follows_from_bounds(row, constant)) result.add(std::move(row), constant);
      }
    }
    return result;
  }

  std::map<Row, int64_t> rows_;
  bool is_absurd_ = false;
};

class Hypothesis {
 public:
  explicit Hypothesis(bool with_definitions) : with_definitions_(with_definitions) {}

  void assume(const Node& mask) {
    for (const Node& fact : conjuncts(mask)) {
      if (is_false(fact)) inequalities_.add({}, -1);
      if (fact.is(Op::kLess) && is_index(fact[0]) && is_index(fact[1])) at_least({{fact[1], 1}, {fact[0], -1}}, 1);
    }
  }

  /// The recursion is as deep as there are cases.
  bool is_absurd(int cases = kMostCases) const {
    if (inequalities_.have_no_solution()) return true;
    if (cases == 0 || choices_.empty()) return false;
    const Node& choice = choices_[0];
    for (const size_t side : {0, 1}) {
      Hypothesis chosen = *this;
      chosen.choices_.erase(chosen.choices_.begin());
      const Node& value = choice[choice.operands().size() - 2 + side];
      if (choice.is(Op::kWhere)) chosen.assume(side == 0 ? choice[0] : negation(choice[0]));
      chosen.equate({{choice, 1}, {value, -1}});
      if (!chosen.is_absurd(cases - 1)) return false;
    }
    return true;
  }

 private:
  using Terms = std::vector<Sum::Term>;

  void at_least(const Terms& terms, int64_t least) {
    Sum sum;
    for (const auto& [index, times] : terms) sum.add(index, times);
    Inequalities::Row row;
    for (const auto& [atom, coefficient] : sum.terms) {
      const size_t unknown = unknown_for(atom);
      row.resize(std::max(row.size(), unknown + 1));
      row[unknown] = coefficient;
    }
    inequalities_.add(std::move(row), sum.constant - least);
  }

  void equate(Terms terms) {
    at_least(terms, 0);
    for (Sum::Term& term : terms) term.coefficient *= -1;
    at_least(terms, 0);
  }

  /// The recursion is as deep as divisions are nested in an index.
  size_t unknown_for(const Node& atom) {
    const auto [entry, is_new] = unknowns_.try_emplace(atom, unknowns_.size());
    const size_t unknown = entry->second;
    if (!is_new) return unknown;
    at_least({{atom, 1}}, atom.bounds().min);
    at_least({{atom, -1}}, -atom.bounds().max);
    const auto values = atom.operands().subspan(atom.is(Op::kWhere) ? 1 : 0);
    if (with_definitions_ && values.size() == 2 && is_index(values[0]) && is_index(values[1]))
      define(atom, values[0], values[1]);
    return unknown;
  }

  void define(const Node& atom, const Node& a, const Node& b) {
    const int64_t divisor = b.is(Op::kConst) ? b.bounds().min : 0;
    if (atom.is(Op::kFloorDiv) && divisor > 0) {
      at_least({{a, 1}, {atom, -divisor}}, 0);
      at_least({{a, -1}, {atom, divisor}}, 1 - divisor);
    } else if (atom.is(Op::kMod) && divisor > 0) {
      equate({{a, 1}, {elementwise(Op::kFloorDiv, {a, b}), -divisor}, {atom, -1}});
    } else if (atom.is(Op::kMin) || atom.is(Op::kMax)) {
      const int64_t sign = atom.is(Op::kMax) ? 1 : -1;
      for (const Node& operand : {a, b}) at_least({{atom, sign}, {operand, -sign}}, 0);
    }
    if (atom.is(Op::kMin) || atom.is(Op::kMax) || atom.is(Op::kWhere)) choices_.push_back(atom);
  }

  bool with_definitions_;
  Inequalities inequalities_;
  NodeMap<size_t> unknowns_;
  Nodes choices_;  // each equals one of its last two operands
};

/// Most proofs need only the bounds of what is not linear, and more unknowns can hide them.
bool is_absurd(const Nodes& facts) {
  return std::ranges::any_of(std::array{false, true}, [&](bool with_definitions) {
    Hypothesis hypothesis(with_definitions);
    for (const Node& fact : facts) hypothesis.assume(fact);
    return hypothesis.is_absurd();
  });
}

/// The one with most values among the counters that are divided.
Node widest_dividend(const Nodes& facts) {
  Node widest;
  for (const Node& node : topological_order(facts)) {
    for (const Node& counter : node.is(Op::kFloorDiv) || node.is(Op::kMod) ? topological_order(node) : Nodes{}) {
      const bool counts = counter.is(Op::kRange) || counter.is(Op::kLane);
      if (counts && (!widest || counter.bounds().max > widest.bounds().max)) widest = counter;
    }
  }
  return widest;
}

/// Halving the ranges of counters simplifies their quotients away in the end. The recursion is as deep as they have
/// bits.
bool is_absurd_by_halves(const Nodes& facts, int& attempts) {
  if (is_absurd(facts)) return true;
  const Node counter = widest_dividend(facts);
  if (!counter || --attempts < 0) return false;
  const int64_t count = extent_of(counter);
  return std::ranges::all_of(std::array{Bounds{0, count / 2 - 1}, Bounds{count / 2, count - 1}}, [&](Bounds half) {
    const Symbol fewer{counter.as<Symbol>().id, {0, half.max - half.min}};
    Transform narrowed = substitution({{counter, Node::make(counter.op(), counter.dtype(), {}, {}, fewer) + half.min}});
    Nodes left(facts.size());
    std::ranges::transform(facts, left.begin(), std::ref(narrowed));
    return is_absurd_by_halves(left, attempts);
  });
}

}  // namespace

bool implies(const Nodes& facts, const Node& claim) {
  return std::ranges::all_of(conjuncts(claim), [&](const Node& part) {
    Nodes contrary = facts;
    contrary.insert(contrary.begin(), negation(part));
    int attempts = kMostHalvings;
    return std::ranges::count(facts, part) != 0 || is_absurd_by_halves(contrary, attempts);
  });
}

}  // namespace gradine::internal
