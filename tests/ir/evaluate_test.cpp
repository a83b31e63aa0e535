#include "ir/evaluate.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/float_format.h"
#include "ir/sampling.h"

namespace gradine::internal {
namespace {

using enum DType;

int64_t result(Op op, DType dtype, int64_t a, int64_t b) {
  return evaluate(elementwise(op, {argument(0, dtype), argument(1, dtype)}), std::array{Value{a}, Value{b}}).bits;
}

TEST(Evaluate, IntegersWrapAtTheirOwnWidthAndNeverTrap) {
  EXPECT_EQ(result(Op::kAdd, kInt8, 127, 1), -128);
  EXPECT_EQ(result(Op::kSub, kUInt16, 0, 1), 65535);
  EXPECT_EQ(result(Op::kDiv, kInt32, -7, 2), -3);
  EXPECT_EQ(result(Op::kFloorDiv, kInt32, -7, 2), -4);
  EXPECT_EQ(result(Op::kRem, kInt32, -7, 2), -1);
  EXPECT_EQ(result(Op::kMod, kInt32, -7, 2), 1);
  EXPECT_EQ(result(Op::kDiv, kInt32, 7, 0), 0);
  EXPECT_EQ(result(Op::kMod, kInt32, 7, 0), 7);
  EXPECT_EQ(result(Op::kDiv, kInt64, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(result(Op::kShl, kInt32, 1, 32), 0);
  EXPECT_EQ(result(Op::kShr, kInt32, -8, -1), -1);
  EXPECT_EQ(result(Op::kLess, kUInt64, 1, -1), 1);
}

TEST(Evaluate, AFloatSaturatesAsAnInteger) {
  EXPECT_EQ(to_value(-1.9, kInt8).bits, -1);
  EXPECT_EQ(to_value(300.0, kInt8).bits, 127);
  EXPECT_EQ(to_value(-5.0, kUInt64).bits, 0);
  EXPECT_EQ(to_value(INFINITY, kInt64).bits, INT64_MAX);
  EXPECT_EQ(to_value(NAN, kInt32).bits, 0);
}

TEST(FloatFormat, HasThePublishedEncodings) {
  EXPECT_EQ(widen(0x3C00, kFloat16), 1);
  EXPECT_EQ(widen(0x7BFF, kFloat16), 65504);
  EXPECT_EQ(widen(0x8001, kFloat16), -0x1p-24F);
  EXPECT_EQ(widen(0xC049, kBFloat16), -3.140625F);
  EXPECT_EQ(widen(0x7E, kFp8E4M3), 448);
  EXPECT_EQ(widen(0x01, kFp8E4M3), 0x1p-9F);
  EXPECT_EQ(widen(0x7B, kFp8E5M2), 57344);
  EXPECT_EQ(widen(0x7C, kFp8E5M2), INFINITY);
}

TEST(FloatFormat, EveryNumberRoundTripsAndEveryTieGoesToEven) {
  for (const DType dtype : {kFp8E4M3, kFp8E5M2, kFloat16, kBFloat16}) {
    const FloatFormat format = float_format(dtype);
    for (uint32_t bits = 0; bits + 1 < format.overflow(); ++bits) {
      const float low = widen(bits, dtype);
      const float tie = low + (widen(bits + 1, dtype) - low) / 2;
      ASSERT_EQ(narrow(-low, dtype), bits | (1U << format.magnitude_bits()));
      ASSERT_EQ(narrow(std::nextafter(tie, 0.0F), dtype), bits);
      ASSERT_EQ(narrow(tie, dtype), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(tie, INFINITY), dtype), bits + 1);
    }
  }
}

TEST(FloatFormat, WhatIsTooLargeBecomesInfinityOrTheLargestNumber) {
  EXPECT_EQ(to_value(65519.99, kFloat16).real(), 65504);
  EXPECT_EQ(to_value(-65520, kFloat16).real(), -INFINITY);
  EXPECT_EQ(to_value(3.4e38, kBFloat16).real(), INFINITY);
  EXPECT_EQ(to_value(464, kFp8E4M3).real(), 448);
  EXPECT_EQ(to_value(465, kFp8E4M3).real(), 448);
  EXPECT_EQ(to_value(-INFINITY, kFp8E4M3).real(), -448);
  EXPECT_TRUE(std::isnan(to_value(NAN, kFp8E5M2).real()));
}

}  // namespace
}  // namespace gradine::internal
