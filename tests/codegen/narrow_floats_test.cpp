#include "codegen/narrow_floats.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/evaluate.h"
#include "ir/float_format.h"
#include "ir/sampling.h"
#include "ir/verify.h"
#include "ir/walk.h"

namespace gradine::internal {
namespace {

using enum DType;

DType stored(DType dtype) {
  if (!is_narrow_float(dtype)) return dtype;
  return itemsize(dtype) == 1 ? kUInt8 : kUInt16;
}

/// What an emulated kernel stores in place of `value`.
Node emulated(const Node& value, std::vector<Reduction> reductions = {}) {
  Kernel kernel;
  kernel.reductions = std::move(reductions);
  kernel.stores = {store(buffer({7}, value.dtype(), {1}), integer(0), value)};
  const Kernel result = emulate_narrow_floats(kernel, Target{});
  verify(result.roots(), kKernel);
  for (const Node& node : topological_order(result.roots())) EXPECT_FALSE(is_narrow_float(node.dtype()));
  EXPECT_EQ(result.stores[0][0], buffer({7}, stored(value.dtype()), {1}));
  return result.stores[0][2];
}

/// An expression over arguments, next to its emulation.
class Emulation {
 public:
  Emulation(const Node& value, const Nodes& arguments)
      : value_(value),
        arguments_(arguments),
        exact_(value, arguments),
        emulated_(emulated(value), encoded(arguments)) {}

  testing::AssertionResult agrees(std::vector<Value> inputs) {
    const Value expected = exact_(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const DType dtype = arguments_[i].dtype();
      inputs[i] = decode(encode(inputs[i], dtype), stored(dtype));
    }
    const Value got = decode(encode(emulated_(inputs), stored(value_.dtype())), value_.dtype());
    if (same_value(got, expected, value_.dtype())) return testing::AssertionSuccess();
    return testing::AssertionFailure() << got.real() << " for " << expected.real() << " from" << value_;
  }

 private:
  static Nodes encoded(Nodes arguments) {
    for (Node& each : arguments) each = argument(each.as<Symbol>().id, stored(each.dtype()));
    return arguments;
  }

  Node value_;
  Nodes arguments_;
  Evaluator exact_;
  Evaluator emulated_;
};

class NarrowFloats : public testing::TestWithParam<DType> {
 protected:
  /// All of an 8-bit format's; of a wider one, a sample and those around zero, the first normal and the overflow.
  std::vector<uint32_t> magnitudes() const {
    std::vector<uint32_t> all;
    const auto is_near = [](uint32_t a, uint32_t b) { return a + 4 > b && b + 4 > a; };
    for (uint32_t bits = 0; bits <= format_.nan(); ++bits) {
      if (bits < 128 || bits % 251 == 0 || is_near(bits, 1U << format_.mantissa_bits) ||
          is_near(bits, format_.overflow())) {
        all.push_back(bits);
      }
    }
    return all;
  }

  DType dtype_ = GetParam();
  FloatFormat format_ = float_format(dtype_);
  Node x_ = argument(0, dtype_);
};

TEST_P(NarrowFloats, WidenExactly) {
  Emulation widening(cast(x_, kFloat32), {x_});
  for (const uint32_t bits : magnitudes()) {
    for (const float sign : {1.0F, -1.0F}) ASSERT_TRUE(widening.agrees({Value::of(sign * widen(bits, dtype_))}));
  }
}

TEST_P(NarrowFloats, RoundAroundEachTieWhenStoredAndWhenUsed) {
  const Node single = argument(0, kFloat32);
  for (const Node& value : {cast(single, dtype_), cast(cast(single, dtype_), kFloat32)}) {
    Emulation rounding(value, {single});
    for (const uint32_t bits : magnitudes()) {
      const float low = widen(bits, dtype_);
      const uint32_t step = bits + 1 < format_.overflow() ? bits : bits - 1;
      const float tie = low + (widen(step + 1, dtype_) - widen(step, dtype_)) / 2;
      for (const float input : {low, -low, tie, -tie, std::nextafter(tie, 0.0F), std::nextafter(tie, INFINITY)}) {
        ASSERT_TRUE(rounding.agrees({Value::of(input)})) << input;
      }
    }
    for (const uint32_t bits : {1U, 0x7F7FFFFFU, 0x7F800000U, 0xFF800000U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
      EXPECT_TRUE(rounding.agrees({decode(bits, kFloat32)})) << bits;
    }
  }
}

TEST_P(NarrowFloats, EachOpRoundsAsEvaluationDoes) {
  Sampler sampler(3);
  const Nodes arguments{x_, argument(1, dtype_), argument(2, dtype_)};
  for (int number = static_cast<int>(Op::kNeg); number <= static_cast<int>(Op::kFma); ++number) {
    const auto op = static_cast<Op>(number);
    if (!admits(info(op).domain, dtype_)) continue;
    Nodes operands(arguments.begin(), arguments.begin() + info(op).arity);
    if (op == Op::kWhere) operands[0] = elementwise(Op::kLess, {x_, constant(1, dtype_)});
    const Node result = Node::make(op, info(op).compares ? kBool : dtype_, {}, operands);
    for (const Node& value : {result, cast(result, kFloat32)}) {
      Emulation emulation(value, arguments);
      for (int i = 0; i < 30; ++i) {
        ASSERT_TRUE(emulation.agrees({sampler.value(dtype_), sampler.value(dtype_), sampler.value(dtype_)}));
      }
    }
  }
}

TEST_P(NarrowFloats, CastToAndFromEveryDType) {
  Sampler sampler(4);
  for (const DType other : all_dtypes()) {
    Emulation to(cast(x_, other), {x_});
    Emulation from(cast(argument(0, other), dtype_), {argument(0, other)});
    for (int i = 0; i < 40; ++i) {
      ASSERT_TRUE(to.agrees({sampler.value(dtype_)}));
      ASSERT_TRUE(from.agrees({sampler.value(other)}));
    }
  }
}

TEST_P(NarrowFloats, CopiesAndChoicesAndBitcastsConvertNothing) {
  const DType bits = stored(dtype_);
  const Node mask = argument(1, kBool);
  const auto read = [](DType dtype) { return load(buffer({0}, dtype, {4}), range(0, 4)); };
  EXPECT_EQ(emulated(read(dtype_)), read(bits));
  EXPECT_EQ(emulated(bitcast(read(dtype_), bits)), read(bits));
  EXPECT_EQ(emulated(bitcast(read(bits), dtype_)), read(bits));
  EXPECT_EQ(emulated(elementwise(Op::kWhere, {mask, read(dtype_), x_})),
            elementwise(Op::kWhere, {mask, read(bits), argument(0, bits)}));
}

TEST_P(NarrowFloats, AMaskedLoadKeepsAConstantAlternative) {
  const DType bits = stored(dtype_);
  const Node mask = argument(1, kBool);
  const auto read = [&](const Node& other) { return load(buffer({0}, other.dtype(), {4}), range(0, 4), mask, other); };
  EXPECT_EQ(emulated(read(constant(-2, dtype_))), read(constant(narrow(-2, dtype_), bits)));
  EXPECT_EQ(emulated(read(x_)), elementwise(Op::kWhere, {mask, read(constant(0, bits)), argument(0, bits)}));
}

TEST_P(NarrowFloats, AReductionRunsInFloat32AndIsRoundedAtItsEnd) {
  const auto result = [&](Op combine, double total) {
    const Node value = emulated(cast(accumulator(0, dtype_), kFloat32), {{combine, x_}});
    return Evaluator(value, {accumulator(0, kFloat32)})(Value::of(total));
  };
  EXPECT_EQ(result(Op::kAdd, 1 + 0x1p-12), Value::of(1));
  EXPECT_EQ(result(Op::kMax, -INFINITY), identity_of(Op::kMax, dtype_));
  EXPECT_EQ(result(Op::kMin, INFINITY), identity_of(Op::kMin, dtype_));
}

INSTANTIATE_TEST_SUITE_P(Each, NarrowFloats, testing::Values(kFp8E4M3, kFp8E5M2, kFloat16, kBFloat16),
                         [](const auto& each) { return std::string(name(each.param)); });

}  // namespace
}  // namespace gradine::internal
