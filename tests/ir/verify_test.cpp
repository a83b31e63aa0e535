#include "ir/verify.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "gradine/error.h"
#include "ir/sampling.h"

namespace gradine::internal {
namespace {

using enum DType;
using testing::HasSubstr;

/// The verifier's message, or nothing.
std::string fault(const Node& node, Stage stage = kTensorGraph) {
  try {
    verify({&node, 1}, stage);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Node matrix(DType dtype = kFloat32) { return buffer({}, dtype, {2, 3}); }

TEST(Verify, AcceptsWellFormedGraphs) {
  const Node scaled = elementwise(Op::kMul, {matrix(), constant(2, kFloat32)});
  const Node turned = derive(Op::kPermute, scaled, {3, 2}, Integers{1, 0});
  const Node padded = derive(Op::kPad, turned, {5, 2}, Offsets{{2, 0}});
  EXPECT_EQ(fault(derive(Op::kReduce, padded, {1, 2}, Combiner{Op::kAdd, 1})), "");
  const Node memory = buffer({}, kInt8, {4});
  EXPECT_EQ(fault(store(memory, range(0, 4), load(memory, integer(0))), kKernel), "");
}

TEST(Verify, NamesTheFaultyNodeHoweverDeepItLies) {
  const Node mixed = elementwise(Op::kAdd, {matrix(kInt32), matrix()});
  EXPECT_EQ(fault(elementwise(Op::kNeg, {mixed})),
            "malformed add float32(2, 3) of int32(2, 3) float32(2, 3): mixed dtypes");
}

TEST(Verify, RejectsMalformedElementwiseOps) {
  EXPECT_THAT(fault(elementwise(Op::kSqrt, {matrix(kInt32)})), HasSubstr("not defined for its operands' dtype"));
  EXPECT_THAT(fault(elementwise(Op::kAdd, {matrix()})), HasSubstr("wrong number of operands"));
  EXPECT_THAT(fault(elementwise(Op::kAdd, {matrix(), buffer({}, kFloat32, {3})})), HasSubstr("another shape"));
  EXPECT_THAT(fault(elementwise(Op::kWhere, {matrix(), matrix(), matrix()})), HasSubstr("not a bool"));
  EXPECT_THAT(fault(bitcast(matrix(), kInt16)), HasSubstr("the size changes"));
  EXPECT_THAT(fault(Node::make(Op::kLess, kFloat32, {2, 3}, Nodes{matrix(), matrix()})), HasSubstr("result dtype"));
}

TEST(Verify, RejectsMalformedMovement) {
  EXPECT_THAT(fault(derive(Op::kReshape, matrix(), {7})), HasSubstr("the size changes"));
  EXPECT_THAT(fault(derive(Op::kExpand, matrix(), {4, 3})), HasSubstr("not of size 1"));
  EXPECT_THAT(fault(derive(Op::kExpand, matrix(), {1, 2, 3})), HasSubstr("the rank changes"));
  EXPECT_THAT(fault(derive(Op::kShrink, matrix(), {2, 2}, Offsets{{0, 2}})), HasSubstr("not within the whole"));
  EXPECT_THAT(fault(derive(Op::kPad, matrix(), {2, 3}, Offsets{{0}})), HasSubstr("one offset for each axis"));
  EXPECT_THAT(fault(derive(Op::kReduce, matrix(), {2, 3}, Combiner{Op::kAdd, 1})), HasSubstr("wrong shape"));
  for (const Integers& order : {Integers{0, 0}, Integers{0, 2}, Integers{0}, Integers{0, -1}}) {
    EXPECT_THAT(fault(derive(Op::kPermute, buffer({}, kInt8, {2, 2}), {2, 2}, order)), HasSubstr("not a permutation"));
  }
}

TEST(Verify, RejectsMalformedIndexing) {
  const auto gather = [](const Nodes& operands) { return Node::make(Op::kGather, kFloat32, {2, 3}, operands); };
  EXPECT_THAT(fault(gather({matrix(), matrix(kInt64)})), HasSubstr("one index for each axis"));
  EXPECT_THAT(fault(gather({matrix(), matrix(kInt64), matrix(kInt32)})), HasSubstr("wrong dtype or shape"));
  EXPECT_THAT(fault(derive(Op::kScatter, matrix(), {2, 3}, Combiner{})), HasSubstr("wrong number of operands"));
}

TEST(Verify, RejectsMalformedAccesses) {
  const Node memory = buffer({}, kInt64, {4});
  const Node zero = integer(0);
  EXPECT_THAT(fault(load(zero, zero), kKernel), HasSubstr("not a buffer"));
  EXPECT_THAT(fault(load(memory, constant(0, kInt32)), kKernel), HasSubstr("not an int64 scalar"));
  EXPECT_THAT(fault(load(memory, zero, zero, zero), kKernel), HasSubstr("the mask is not a bool"));
  EXPECT_THAT(fault(store(memory, zero, boolean(true)), kKernel), HasSubstr("not the buffer's"));
}

TEST(Verify, RejectsAnOpOfAnotherStage) {
  EXPECT_THAT(fault(range(0, 4)), HasSubstr("does not belong to this stage"));
  EXPECT_THAT(fault(derive(Op::kReshape, matrix(), {6}), kKernel), HasSubstr("does not belong to this stage"));
}

}  // namespace
}  // namespace gradine::internal
