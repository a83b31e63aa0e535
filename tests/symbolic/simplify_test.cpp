#include "symbolic/simplify.h"

#include <gtest/gtest.h>

#include <map>

#include "gradine/error.h"
#include "ir/evaluate.h"
#include "ir/sampling.h"
#include "ir/verify.h"
#include "symbolic/index.h"

namespace gradine::internal {
namespace {

using enum DType;

Node unchanged(const Node& node) { return node; }

bool is_well_formed(const Node& node) {
  try {
    verify({&node, 1}, kKernel);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Evaluates both on random inputs, and checks every bound on the way.
testing::AssertionResult are_equivalent(const Node& before, const Node& after, Sampler& sampler) {
  if (before.dtype() != after.dtype() || !is_well_formed(after)) {
    return testing::AssertionFailure() << before << "became the malformed" << after;
  }
  Nodes leaves = topological_order(before);
  std::erase_if(leaves, [](const Node& node) { return !node.is(Op::kArgument) && !node.is(Op::kBuffer); });
  Evaluator first(before, leaves);
  Evaluator second(after, leaves);
  std::vector<Value> inputs(leaves.size());
  for (int trial = 0; trial < 12; ++trial) {
    for (size_t i = 0; i < leaves.size(); ++i) inputs[i] = sampler.value_for(leaves[i]);
    if (!same_value(first(inputs), second(inputs), before.dtype())) {
      return testing::AssertionFailure() << before << "differs from" << after;
    }
    for (const Evaluator* evaluator : {&first, &second}) {
      if (const Node node = evaluator->misdescribed()) return testing::AssertionFailure() << "wrong bounds:" << node;
    }
  }
  return testing::AssertionSuccess();
}

TEST(Rules, EachDeclarativeRulePreservesValuesInEveryDTypeThatItAdmits) {
  Sampler sampler(1);
  for (const Rule& rule : simplification_rules().rules()) {
    if (rule.function != nullptr) continue;
    int fired = 0;
    for (const DType dtype : all_dtypes()) {
      for (int trial = 0; trial < (rule.condition.guard.kind == Pattern::Kind::kNone ? 8 : 60); ++trial) {
        const auto operand = [&](int id, DType type) {
          return trial > 0 && sampler.one_in(4) ? constant(sampler.value(type), type) : argument(id, type);
        };
        const Captures captures{operand(0, dtype),
                                operand(1, dtype),
                                operand(2, dtype),
                                operand(3, kBool),
                                operand(4, kBool),
                                constant(sampler.value(dtype), dtype),
                                constant(sampler.value(dtype), dtype)};
        const Node before = instantiate(rule.from, captures, dtype, unchanged);
        if (!is_well_formed(before)) break;
        const Node after = apply_rule(rule, before, simplify_root);
        if (!after) continue;
        ++fired;
        ASSERT_TRUE(are_equivalent(before, after, sampler)) << rule.name;
      }
    }
    EXPECT_GT(fired, 0) << rule.name;
  }
}

/// Random well-typed expressions that favour the shapes which rules look for.
class Generator {
 public:
  explicit Generator(Sampler& sampler) : sampler_(sampler) {}

  Node expression(DType dtype, int depth) {
    Nodes& earlier = made_[dtype];
    if (!earlier.empty() && sampler_.one_in(8)) return sampler_.pick(earlier);
    earlier.push_back(depth == 0 || sampler_.one_in(6) ? leaf(dtype) : operation(dtype, depth - 1));
    return earlier.back();
  }

  DType any_dtype() {
    return sampler_.one_in(2) ? sampler_.pick(all_dtypes()) : sampler_.pick<DType>({kInt64, kInt32});
  }

 private:
  Node leaf(DType dtype) {
    if (sampler_.one_in(3)) return constant(sampler_.value(dtype), dtype);
    const auto id = static_cast<int>(sampler_.between(0, 2));
    if (!is_int(dtype) || sampler_.one_in(4)) return argument(id, dtype);
    const int64_t scale = sampler_.one_in(4) ? int64_t{1} << sampler_.between(0, 57) : 1;
    const int64_t low = sampler_.between(-3, 3) * scale;
    return cast(argument(id, kInt64, {low, low + sampler_.between(1, 9) * (sampler_.one_in(2) ? scale : 1)}), dtype);
  }

  Node read(DType dtype, int depth) {
    const Node mask = expression(kBool, depth);
    const Node other = constant(sampler_.between(0, 1), dtype);
    const Node loaded = load(buffer({}, dtype, {8}), leaf(kInt64), mask, other);
    if (sampler_.one_in(3)) return loaded;
    return elementwise(Op::kWhere, {sampler_.one_in(2) ? mask : expression(kBool, depth), loaded,
                                    sampler_.one_in(2) ? other : leaf(dtype)});
  }

  Node operation(DType dtype, int depth) {
    if (dtype == kBool && sampler_.one_in(8)) {
      const auto comparison = [&] {
        return elementwise(Op::kLess, {leaf(kInt64), constant(sampler_.value(kInt8), kInt64)});
      };
      return elementwise(Op::kAnd, {comparison(), comparison()});
    }
    if (sampler_.one_in(12)) return read(dtype, depth);
    if (sampler_.one_in(6)) return cast(expression(any_dtype(), depth), dtype);
    if (sampler_.one_in(16) && is_int(dtype)) {
      // Only between integers, because evaluation does not keep a NaN's payload.
      const auto twin = static_cast<DType>(static_cast<int>(dtype) + (is_unsigned(dtype) ? -1 : 1));
      return bitcast(bitcast(expression(dtype, depth), twin), dtype);
    }
    while (true) {
      const auto op = static_cast<Op>(sampler_.between(static_cast<int>(Op::kNeg), static_cast<int>(Op::kWhere)));
      if (info(op).compares ? dtype != kBool : !admits(info(op).domain, dtype)) continue;
      const DType operand_dtype = info(op).compares ? any_dtype() : dtype;
      Nodes operands(info(op).arity);
      for (size_t i = 0; i < operands.size(); ++i) {
        operands[i] = expression(op == Op::kWhere && i == 0 ? kBool : operand_dtype, depth);
      }
      return Node::make(op, dtype, {}, operands);
    }
  }

  Sampler& sampler_;
  std::map<DType, Nodes> made_;
};

TEST(Simplify, PreservesTheValuesOfRandomExpressionsAndUsesEachFunctionRule) {
  Sampler sampler(2);
  std::map<std::string_view, int> fired;
  const auto count_rules = [&](const Node& node) {
    for (const Rule& rule : simplification_rules().rules()) {
      if (rule.function == nullptr || !node.is(rule.from.op)) continue;
      fired[rule.name] += apply_rule(rule, node, simplify_root) ? 1 : 0;
    }
  };
  for (int trial = 0; trial < 2000; ++trial) {
    Generator generator(sampler);
    const Node before = generator.expression(sampler.one_in(3) ? kBool : generator.any_dtype(), 4);
    const Node after = Transform([&](const Node& node, std::span<const Node> operands) {
      const Node result = simplify_root(node.with(operands));
      count_rules(node.with(operands));
      count_rules(result);
      return result;
    })(before);
    ASSERT_TRUE(are_equivalent(before, after, sampler));
  }
  for (const Rule& rule : simplification_rules().rules()) {
    if (rule.function != nullptr) {
      EXPECT_GT(fired[rule.name], 0) << rule.name;
    }
  }
}

TEST(Simplify, KeepsWhatIsAnIdentityOnlyForFiniteNumbers) {
  const Node x = argument(0, kFloat32);
  const Node zero = constant(0, kFloat32);
  for (const Node& node :
       {elementwise(Op::kAdd, {x, zero}), elementwise(Op::kMul, {x, zero}), elementwise(Op::kSub, {x, x}),
        elementwise(Op::kDiv, {x, x}), elementwise(Op::kEqual, {x, x}), cast(cast(x, kFloat16), kFloat32)}) {
    EXPECT_EQ(simplify(node), node);
  }
}

TEST(Simplify, SubstitutesAllAtOnce) {
  const Node a = argument(0, kFloat32);
  const Node b = argument(1, kFloat32);
  EXPECT_EQ(substitute(elementwise(Op::kSub, {a, b}), {{a, b}, {b, a}}), elementwise(Op::kSub, {b, a}));
  EXPECT_EQ(substitute(elementwise(Op::kMul, {a, b}), {{b, constant(1, kFloat32)}}), a);
}

TEST(Simplify, AWhereAroundALoadMovesIntoItsMask) {
  const Node source = buffer({0}, DType::kFloat32, {10});
  const Node position = range(0, 10);
  const Node mask = less(position, integer(4));
  const Node fill = constant(7, DType::kFloat32);
  EXPECT_EQ(select(mask, load(source, position), fill), load(source, position, mask, fill));
}

}  // namespace
}  // namespace gradine::internal
