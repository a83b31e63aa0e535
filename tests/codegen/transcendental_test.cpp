#include "codegen/transcendental.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <numbers>

#include "codegen/decompose.h"
#include "ir/evaluate.h"
#include "ir/sampling.h"
#include "ir/verify.h"
#include "ir/walk.h"

namespace gradine::internal {
namespace {

using enum DType;

constexpr double kUlpLimit = 4;

/// Infinite if a NaN, an infinity or a sign is wrong.
double ulp_error(double got, double exact) {
  if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) == std::isnan(exact) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(exact)) return INFINITY;
  if (std::isinf(got) || std::isinf(exact) || exact == 0) return got == static_cast<float>(exact) ? 0 : INFINITY;
  return std::ldexp(std::fabs(got - exact), 23 - std::max(std::ilogb(exact), -126));
}

Node applied(Op op, DType dtype) {
  const Node x = argument(0, dtype);
  return op == Op::kPow ? elementwise(op, {x, argument(1, dtype)}) : elementwise(op, {x});
}

Node decomposed(const Node& value, const Target& target) {
  Kernel kernel;
  kernel.stores = {store(buffer({}, value.dtype(), {1}), integer(0), value)};
  const Kernel result = decompose(kernel, target);
  verify(result.roots(), kKernel);
  return result.stores[0][2];
}

/// An expansion next to libm's float64 function.
class Function {
 public:
  Function(Op op, bool has_fma)
      : exact_(applied(op, kFloat64)),
        expansion_(decomposed(applied(op, kFloat32), {.has_fma = has_fma, .decomposed = decomposable_ops()}),
                   {argument(0, kFloat32), argument(1, kFloat32)}) {}

  double operator()(float x, float y = 0) { return expansion_(std::array{Value::of(x), Value::of(y)}).real(); }

  testing::AssertionResult is_accurate(float x, float y = 0) {
    const double got = (*this)(x, y);
    const double exact = evaluate(exact_, std::array{Value::of(x), Value::of(y)}).real();
    if (ulp_error(got, exact) <= kUlpLimit) return testing::AssertionSuccess();
    return testing::AssertionFailure() << info(exact_.op()).name << " of " << x << " and " << y << " gives " << got
                                       << " for " << exact;
  }

 private:
  Node exact_;
  Evaluator expansion_;
};

std::vector<Op> unary_ops() {
  return {Op::kExp, Op::kExp2, Op::kLog, Op::kLog2, Op::kSin, Op::kCos, Op::kTanh, Op::kErf};
}

std::vector<float> special_values() {
  std::vector<float> values;
  for (const float size :
       {0.0F, FLT_TRUE_MIN, FLT_MIN, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 0x1p23F + 1, 0x1p24F + 2, FLT_MAX, INFINITY, NAN}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

float any_float(Sampler& sampler) { return std::bit_cast<float>(static_cast<uint32_t>(sampler.bits())); }
float up_to(Sampler& sampler, float size) {
  return size * 0x1p-30F * static_cast<float>(sampler.between(-1 << 30, 1 << 30));
}

using Transcendental = testing::TestWithParam<bool>;

TEST_P(Transcendental, IsAccurateOverTheWholeRange) {
  Sampler sampler(1);
  for (const Op op : unary_ops()) {
    Function function(op, GetParam());
    for (int i = 0; i < 500; ++i) {
      for (const float x : {any_float(sampler), up_to(sampler, 1.5), up_to(sampler, 10), up_to(sampler, 160)}) {
        ASSERT_TRUE(function.is_accurate(x));
      }
    }
  }
}

TEST_P(Transcendental, IsAccurateAroundEachEdge) {
  std::vector<float> edges = special_values();
  edges.insert(edges.end(), {88.72284F, -87.33655F, -103.97208F, -176, 128, -126, -150, -254, 0.70710677F, 1.4142135F,
                             4, 9.01F, 10, 0x1p50F, 0x1p77F, 0x1p104F});
  for (const Op op : unary_ops()) {
    Function function(op, GetParam());
    for (const float edge : edges) {
      for (const float x : {std::nextafter(edge, -INFINITY), edge, std::nextafter(edge, INFINITY)}) {
        EXPECT_TRUE(function.is_accurate(x));
      }
    }
  }
}

TEST_P(Transcendental, SineAndCosineAreAccurateNextToTheirZeros) {
  for (const Op op : {Op::kSin, Op::kCos}) {
    Function function(op, GetParam());
    for (int k = 1; k < 400; ++k) EXPECT_TRUE(function.is_accurate(static_cast<float>(k * std::numbers::pi / 2)));
    // No float32 is closer to a multiple of pi / 2 than the first of these.
    for (const float x : {16367173 * 0x1p72F, 16367173 * 0x1p73F}) EXPECT_TRUE(function.is_accurate(x));
  }
}

TEST_P(Transcendental, PowerIsAccurateOverTheWholeRange) {
  Sampler sampler(2);
  Function pow(Op::kPow, GetParam());
  for (int i = 0; i < 500; ++i) {
    ASSERT_TRUE(pow.is_accurate(any_float(sampler), any_float(sampler)));
    ASSERT_TRUE(pow.is_accurate(up_to(sampler, 10), std::round(up_to(sampler, 50))));
    for (const float x : {std::fabs(any_float(sampler)), 1 + up_to(sampler, 0.5), 1 + up_to(sampler, 1e-5)}) {
      ASSERT_TRUE(pow.is_accurate(x, up_to(sampler, 155) / std::log2(x)));
    }
  }
}

TEST_P(Transcendental, PowerHasTheSpecialCasesOfC) {
  Function pow(Op::kPow, GetParam());
  for (const float x : special_values()) {
    for (const float y : special_values()) EXPECT_TRUE(pow.is_accurate(x, y));
  }
}

TEST_P(Transcendental, ResultsThatUsersCompareExactlyAreExact) {
  EXPECT_EQ(Function(Op::kExp, GetParam())(0), 1);
  EXPECT_EQ(Function(Op::kCos, GetParam())(0), 1);
  EXPECT_EQ(Function(Op::kTanh, GetParam())(20), 1);
  EXPECT_EQ(Function(Op::kErf, GetParam())(-20), -1);
  Function exp2(Op::kExp2, GetParam());
  Function log2(Op::kLog2, GetParam());
  for (int n = -149; n < 128; ++n) {
    EXPECT_EQ(exp2(static_cast<float>(n)), std::ldexp(1.0, n));
    EXPECT_EQ(log2(std::ldexp(1.0F, n)), n);
  }
  Function pow(Op::kPow, GetParam());
  for (int n = -200; n < 200; ++n) EXPECT_EQ(pow(static_cast<float>(n), 3), n * n * n);
}

TEST_P(Transcendental, UsesOnlyWhatTheTargetHas) {
  std::vector<Op> ops = unary_ops();
  ops.push_back(Op::kPow);
  EXPECT_EQ(decomposable_ops().count(), ops.size());
  for (const Op op : ops) {
    for (const DType dtype : {kFloat32, kFloat16}) {
      const Node result = decomposed(applied(op, dtype), {.has_fma = GetParam(), .decomposed = decomposable_ops()});
      for (const Node& node : topological_order(result)) EXPECT_FALSE(is_transcendental(node.op()));
      EXPECT_EQ(find_all(result, Op::kFma).empty(), !GetParam());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(HasFma, Transcendental, testing::Bool());

TEST(Decompose, LeavesFloat64AndUnlistedOpsAlone) {
  Target target;
  target.decomposed.set(static_cast<size_t>(Op::kExp));
  EXPECT_EQ(decomposed(applied(Op::kExp, kFloat64), target), applied(Op::kExp, kFloat64));
  EXPECT_EQ(decomposed(applied(Op::kLog, kFloat32), target), applied(Op::kLog, kFloat32));
}

TEST(Decompose, ExpandsNativeNarrowFloatsThroughFloat32) {
  const Node result =
      decomposed(applied(Op::kExp, kFloat16), {.has_narrow_floats = true, .decomposed = decomposable_ops()});
  EXPECT_TRUE(find_all(result, Op::kExp).empty());
  EXPECT_EQ(Evaluator(result, {argument(0, kFloat16)})(Value::of(1)), to_value(std::numbers::e, kFloat16));
}

}  // namespace
}  // namespace gradine::internal
