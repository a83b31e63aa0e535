// For tests that compare expressions by their values.
#pragma once

#include <iosfwd>
#include <random>
#include <vector>

#include "ir/node.h"

namespace gradine::internal {

std::vector<DType> all_dtypes();
Node argument(int id, DType dtype, Bounds bounds = {});

/// Equal bits, or both NaN.
bool same_value(Value a, Value b, DType dtype);

/// Lets GoogleTest show a node.
std::ostream& operator<<(std::ostream& stream, const Node& node);

class Sampler {
 public:
  explicit Sampler(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(bits() % (high - low + 1)); }
  bool one_in(int count) { return bits() % count == 0; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[bits() % choices.size()];
  }

  /// Often small, and often at an edge of the dtype.
  Value value(DType dtype);
  /// A value within the node's bounds, and often at one of them.
  Value value_for(const Node& leaf);

 private:
  std::mt19937_64 engine_;
};

/// A scalar expression, ready to be evaluated many times.
class Evaluator {
 public:
  /// `inputs` are the leaves that are given values. Element i of a buffer that is an input holds its value plus i, as
  /// bits.
  Evaluator(const Node& root, const Nodes& inputs);

  Value operator()(std::span<const Value> inputs);
  Value operator()(Value input) { return (*this)({&input, 1}); }

  /// A node whose last value was outside its bounds or off its alignment, if there is one.
  Node misdescribed() const;

 private:
  struct Step {
    Node node;
    size_t slot;
    std::vector<size_t> operands;
  };

  std::vector<Step> steps_;
  std::vector<Value> values_;  // the inputs come first
  std::vector<Value> operands_;
  size_t result_;
};

}  // namespace gradine::internal
