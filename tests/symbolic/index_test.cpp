#include "symbolic/index.h"

#include <gtest/gtest.h>

#include "ir/sampling.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

Node size_argument(int id, int64_t min, int64_t max) { return argument(id, DType::kInt64, {min, max}); }

/// An expression as it was written, and as the algebra built it.
struct Twin {
  Node plain;
  Node normal;
};

class Generator {
 public:
  /// A huge expression may wrap, so only its plain form is built.
  explicit Generator(Sampler& sampler, bool huge = false) : sampler_(sampler), huge_(huge) {
    for (int id = 0; id < 3; ++id) leaves_.push_back(range(id, sampler.pick<int64_t>({2, 3, 4, 6, 7, 8, 24, 100})));
    leaves_.push_back(size_argument(0, 1, sampler.between(2, 12)));
    leaves_.push_back(size_argument(1, -5, 9));
    if (!huge) return;
    const int64_t far = int64_t{1} << sampler.between(20, 60);
    leaves_.push_back(size_argument(2, far - 9, far));
    leaves_.push_back(size_argument(3, -far, far));
  }

  Twin index(int depth) {
    if (!made_.empty() && sampler_.one_in(5)) return sampler_.pick(made_);
    if (depth == 0 || sampler_.one_in(8)) return same(sampler_.one_in(5) ? number() : sampler_.pick(leaves_));
    made_.push_back(operation(depth - 1));
    return made_.back();
  }

  Twin mask(int depth) {
    if (depth > 0 && sampler_.one_in(2)) return apply(Op::kAnd, mask(depth - 1), mask(depth - 1));
    if (depth > 0 && sampler_.one_in(4)) {
      const Twin operand = mask(depth - 1);
      return {elementwise(Op::kNot, {operand.plain}), huge_ ? Node() : negation(operand.normal)};
    }
    const Twin a = index(2);
    const Twin b = sampler_.one_in(4) ? index(1) : same(number());
    return sampler_.one_in(2) ? apply(Op::kLess, a, b) : apply(Op::kLess, b, a);
  }

  /// Whether the two are equal wherever `mask` holds, and their bounds and alignments are true everywhere.
  testing::AssertionResult agree(const Node& a, const Node& b, const Node& mask = boolean(true)) {
    Evaluator first(a, leaves_);
    Evaluator second(b, leaves_);
    Evaluator holds(mask, leaves_);
    std::vector<Value> inputs(leaves_.size());
    for (int trial = 0; trial < 20; ++trial) {
      for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = sampler_.value_for(leaves_[i]);
      if (first(inputs) != second(inputs) && holds(inputs).bits != 0) {
        return testing::AssertionFailure() << a << "differs from" << b << "given" << mask;
      }
      for (const Evaluator* evaluator : {&first, &second}) {
        if (const Node node = evaluator->misdescribed()) return testing::AssertionFailure() << "wrong bounds:" << node;
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  static Twin same(const Node& node) { return {node, node}; }

  static Node normal(Op op, const Node& a, const Node& b) {
    switch (op) {
      case Op::kAdd: return a + b;
      case Op::kSub: return a - b;
      case Op::kMul: return a * b;
      case Op::kFloorDiv: return a / b;
      case Op::kMod: return a % b;
      case Op::kMin: return minimum(a, b);
      case Op::kMax: return maximum(a, b);
      case Op::kLess: return less(a, b);
      default: return both(a, b);
    }
  }

  Twin apply(Op op, const Twin& a, const Twin& b) const {
    if (huge_) return same(elementwise(op, {a.plain, b.plain}));
    return {elementwise(op, {a.plain, b.plain}), normal(op, a.normal, b.normal)};
  }

  Node number() {
    if (huge_ && sampler_.one_in(2)) return integer(sampler_.between(-1, 3) << sampler_.between(10, 61));
    return integer(sampler_.pick<int64_t>({-4, -1, 0, 1, 2, 2, 3, 3, 4, 4, 6, 7, 8, 12, 24}));
  }
  Twin factor() { return same(sampler_.one_in(5) ? leaves_[3] : number()); }

  Twin operation(int depth) {
    const Twin a = index(depth);
    const Twin c = factor();
    switch (sampler_.between(0, 7)) {
      case 0: return apply(Op::kMul, a, c);
      case 1: return apply(Op::kFloorDiv, a, c);
      case 2: return apply(Op::kMod, a, c);
      case 3: return apply(Op::kAdd, apply(Op::kMul, a, c), index(depth));
      case 4: {
        const Twin quotient = apply(Op::kFloorDiv, a, c);
        const Twin high = sampler_.one_in(2) ? quotient : apply(Op::kMod, quotient, factor());
        return apply(Op::kAdd, apply(Op::kMul, high, c), apply(Op::kMod, sampler_.one_in(4) ? index(depth) : a, c));
      }
      case 5: return apply(sampler_.pick<Op>({Op::kMul, Op::kFloorDiv, Op::kMod}), a, same(sampler_.pick(leaves_)));
      default: return apply(sampler_.pick<Op>({Op::kAdd, Op::kSub, Op::kMin, Op::kMax}), a, index(depth));
    }
  }

  Sampler& sampler_;
  bool huge_;
  Nodes leaves_;
  std::vector<Twin> made_;
};

TEST(Index, RandomIndicesKeepTheirValues) {
  Sampler sampler(1);
  for (int trial = 0; trial < 400; ++trial) {
    Generator generator(sampler);
    const Twin index = generator.index(4);
    ASSERT_TRUE(generator.agree(index.plain, index.normal));
    ASSERT_TRUE(generator.agree(index.plain, simplify(index.plain)));
  }
}

TEST(Index, RandomMasksKeepTheirValues) {
  Sampler sampler(2);
  for (int trial = 0; trial < 300; ++trial) {
    Generator generator(sampler);
    const Twin mask = generator.mask(2);
    ASSERT_TRUE(generator.agree(mask.plain, mask.normal));
    ASSERT_TRUE(generator.agree(mask.plain, simplify(mask.plain)));
  }
}

TEST(Index, ArithmeticThatMayWrapKeepsItsValues) {
  Sampler sampler(5);
  for (int trial = 0; trial < 400; ++trial) {
    Generator generator(sampler, true);
    const Node plain = (sampler.one_in(3) ? generator.mask(1) : generator.index(4)).plain;
    ASSERT_TRUE(generator.agree(plain, simplify(plain)));
  }
}

TEST(Index, AProductOfManySumsIsNotMultipliedOut) {
  Node product = integer(1);
  for (int id = 0; id < 12; ++id) product = elementwise(Op::kMul, {product, integer(1) - size_argument(id, 0, 1)});
  EXPECT_LT(topological_order(simplify(product)).size(), 100);
}

TEST(Index, SimplifyingUnderAMaskKeepsTheValuesThereAndNeverGrows) {
  Sampler sampler(3);
  int shrunk = 0;
  for (int trial = 0; trial < 300; ++trial) {
    Generator generator(sampler);
    const Node mask = generator.mask(2).normal;
    const Node before = (sampler.one_in(3) ? generator.mask(1) : generator.index(3)).normal;
    const Node after = simplify_given(before, mask);
    ASSERT_TRUE(generator.agree(before, after, mask));
    ASSERT_LE(topological_order(after).size(), topological_order(before).size()) << before << after << mask;
    shrunk += after != before ? 1 : 0;
  }
  EXPECT_GT(shrunk, 10);
}

TEST(Index, APaddingMaskRemovesTheDivisionsThatItGuards) {
  const Node row = range(0, 5);
  const Node column = range(1, 10) + -1;
  const Node mask = inside(column, integer(8));
  EXPECT_EQ(simplify_given((row * 8 + column) / 8, mask), row);
  EXPECT_EQ(simplify_given((row * 8 + column) % 8, mask), column);
}

Node flatten(const Nodes& indices, const std::vector<int64_t>& sizes) {
  Node flat = integer(0);
  for (size_t axis = 0; axis < sizes.size(); ++axis) flat = flat * sizes[axis] + indices[axis];
  return flat;
}

Nodes unflatten(const Node& flat, const std::vector<int64_t>& sizes) {
  Nodes indices(sizes.size());
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0; stride *= sizes[axis]) indices[axis] = flat / stride % sizes[axis];
  return indices;
}

/// A random shape whose size is the product of `factors`.
std::vector<int64_t> regrouped(const std::vector<int64_t>& factors, Sampler& sampler) {
  std::vector<int64_t> sizes(sampler.between(1, 5), 1);
  for (const int64_t factor : factors) sizes[sampler.bits() % sizes.size()] *= factor;
  return sizes;
}

TEST(Index, ReshapingThereAndBackSimplifiesFully) {
  Sampler sampler(4);
  for (int trial = 0; trial < 400; ++trial) {
    std::vector<int64_t> factors(sampler.between(1, 8));
    for (int64_t& factor : factors) factor = sampler.pick<int64_t>({2, 2, 2, 3, 3, 5, 7});
    const std::vector<int64_t> sizes = regrouped(factors, sampler);
    const std::vector<int64_t> others = regrouped(factors, sampler);
    SCOPED_TRACE(testing::PrintToString(sizes) + " as " + testing::PrintToString(others));
    Nodes counters;
    for (const int64_t size : sizes) counters.push_back(simplify(range(static_cast<int>(counters.size()), size)));
    const Node flat = flatten(counters, sizes);
    ASSERT_EQ(unflatten(flat, sizes), counters);
    ASSERT_EQ(flatten(unflatten(flat, others), others), flat);
    const std::vector<int64_t> third = regrouped(factors, sampler);
    ASSERT_EQ(unflatten(flatten(unflatten(flatten(unflatten(flat, others), others), third), third), sizes), counters);
    // As when views are composed from the buffer outwards.
    const Nodes middle = unflatten(flat, others);
    Nodes inner;
    Replacements replacements;
    for (size_t axis = 0; axis < others.size(); ++axis) {
      inner.push_back(range(static_cast<int>(10 + axis), others[axis]));
      replacements.emplace_back(inner.back(), middle[axis]);
    }
    const Nodes back = unflatten(flatten(inner, others), sizes);
    for (size_t axis = 0; axis < sizes.size(); ++axis) ASSERT_EQ(substitute(back[axis], replacements), counters[axis]);
    const Node whole = range(9, flat.bounds().max + 1);
    ASSERT_EQ(substitute(flatten(unflatten(whole, others), others), {{whole, flat}}), flat);
  }
}

TEST(Index, DividesByASymbolThatItWasMultipliedBy) {
  const Node width = size_argument(0, 4, 16);
  const Node flat = range(0, 5) * width + range(1, 4);
  EXPECT_EQ(flat / width, range(0, 5));
  EXPECT_EQ(flat % width, range(1, 4));
}

TEST(Index, EqualSumsAreOneNode) {
  const Node a = range(0, 9);
  const Node b = range(1, 9);
  EXPECT_EQ((a + b) * 2 + 1, b + (a * 2 + 1) + b);
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ((a * 12 + b * 8 + 4).alignment(), 4);
}

TEST(Index, AStrideIsKnownOnlyForAPlainTerm) {
  const Node a = range(0, 9);
  const Node b = range(1, 9);
  EXPECT_EQ(stride_along(a * 7 + b / 2, a), 7);
  EXPECT_EQ(stride_along(a * 7 + b / 2, b), std::nullopt);
  EXPECT_EQ(stride_along(a * 7 + b / 2, range(33, 9)), 0);
}

}  // namespace
}  // namespace gradine::internal
