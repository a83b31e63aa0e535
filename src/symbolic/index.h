// Integer algebra for shapes, indices and masks.
//
// An index is an int64 that never wraps. Each function here takes indices in normal form and gives one: sums are a
// single kLinear with sorted terms, a comparison is `sum < constant`, and a mask is a sorted chain of kAnd. Division
// and remainder round down.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ir/node.h"

namespace gradine::internal {

/// An index taken apart.
struct Sum {
  struct Term {
    Node atom;
    int64_t coefficient;
  };

  Sum() = default;
  explicit Sum(const Node& index) { add(index, 1); }

  void add(const Node& index, int64_t times);
  int64_t coefficient(const Node& atom) const;
  Node node() const;

  std::vector<Term> terms;
  int64_t constant = 0;
};

Node operator+(const Node& a, const Node& b);
Node operator+(const Node& a, int64_t b);
Node operator-(const Node& a, const Node& b);
Node operator*(const Node& a, const Node& b);
Node operator*(const Node& a, int64_t b);
Node operator/(const Node& a, const Node& b);
Node operator/(const Node& a, int64_t b);
Node operator%(const Node& a, const Node& b);
Node operator%(const Node& a, int64_t b);
Node minimum(const Node& a, const Node& b);
Node maximum(const Node& a, const Node& b);

Node less(const Node& a, const Node& b);
Node negation(const Node& mask);
Node both(const Node& a, const Node& b);
/// Whether 0 <= index < size.
Node inside(const Node& index, const Node& size);

/// The conditions that a mask joins. There are none in `true`.
Nodes conjuncts(const Node& mask);
Node conjunction(Nodes conditions);

/// How much `index` grows with each step of `counter`, if that is a constant.
std::optional<int64_t> stride_along(const Node& index, const Node& counter);

/// Whether `node` is an int64 small enough that this algebra cannot overflow on it.
bool is_index(const Node& node);

}  // namespace gradine::internal
