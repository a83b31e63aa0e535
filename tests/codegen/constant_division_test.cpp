#include "codegen/constant_division.h"

#include <gtest/gtest.h>

#include "ir/sampling.h"
#include "ir/walk.h"

namespace gradine::internal {
namespace {

TEST(ConstantDivision, IsExactInEveryIntegerDTypeWithoutDividing) {
  Sampler sampler(5);
  for (const DType dtype : all_dtypes()) {
    for (int trial = 0; trial < 80 && is_int(dtype); ++trial) {
      const Op op = sampler.pick<Op>({Op::kDiv, Op::kRem, Op::kFloorDiv, Op::kMod});
      const Node divisor = constant(sampler.value(dtype), dtype);
      if (divisor.bounds().min <= 0) continue;
      const bool bounded = dtype == DType::kInt64 && sampler.one_in(2);
      const Node x = argument(0, dtype, bounded ? Bounds{INT32_MIN, UINT32_MAX} : bounds_of(dtype));
      const Node original = elementwise(op, {x, divisor});
      const Node expanded = expand_constant_divisions(original);
      ASSERT_TRUE(find_all(expanded, op).empty());
      Evaluator expected(original, {x});
      Evaluator actual(expanded, {x});
      for (int sample = 0; sample < 60; ++sample) {
        const Value value = sampler.value_for(x);
        ASSERT_EQ(actual(value).bits, expected(value).bits) << original << value.bits;
      }
    }
  }
}

}  // namespace
}  // namespace gradine::internal
