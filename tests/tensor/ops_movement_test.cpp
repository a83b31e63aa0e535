#include "tensor/ops_checks.h"

namespace gradine::checks {
namespace {

TEST(Movement, ReshapesAndPermutes) {
  const Tensor x = counting({2, 3});
  EXPECT_SHAPE(x.reshape({-1, 2}), "(3, 2)");
  EXPECT_SHAPE(x.unflatten(1, {1, -1}).expand({2, -1, 4, -1}).flatten(1, 2), "(2, 8, 3)");
  EXPECT_HOLDS(x.T(), 0, 3, 1, 4, 2, 5);
  EXPECT_HOLDS(x.diagonal(1), 1, 5);
  EXPECT_HOLDS(x.unfold(1, 2, 1), 0, 1, 1, 2, 3, 4, 4, 5);
  EXPECT_HOLDS(x.split(2, 1)[1], 2, 5);
  EXPECT_HOLDS(counting({1, 6}).rearrange("... (a b) -> ... (b a) 1", {{"a", 2}}), 0, 3, 1, 4, 2, 5);
  EXPECT_REFUSED(ValueError, "cannot turn (2, 3), which has 6 elements, into (4, -1)", x.reshape({4, -1}));
  EXPECT_REFUSED(IndexError, "transpose: axis 2 is out of range", x.transpose(0, 2));
  EXPECT_REFUSED(ValueError, "appears twice", x.permute({0, -2}));
  EXPECT_REFUSED(ValueError, "do not add up", x.split({1, 1}, 1));
  EXPECT_REFUSED(ValueError, "once on each side", x.rearrange("a b -> a"));
}

TEST(Movement, PadsInEveryMode) {
  const Tensor x = floats({1, 2, 3});
  EXPECT_HOLDS(x.pad({{2, -1}}, PadMode::kConstant, -kInf), -kInf, -kInf, 1, 2);
  EXPECT_HOLDS(x.pad({{2, 1}}, PadMode::kReflect), 3, 2, 1, 2, 3, 2);
  EXPECT_HOLDS(x.pad({{2, 1}}, PadMode::kReplicate), 1, 1, 1, 2, 3, 3);
  EXPECT_HOLDS(x.pad({{2, 0}}, PadMode::kCircular), 2, 3, 1, 2, 3);
  EXPECT_REFUSED(ValueError, "at least 4", x.pad({{3, 0}}, PadMode::kReflect));
}

TEST(Join, RepeatsRollsAndMasks) {
  const Tensor x = counting({2, 2});
  EXPECT_HOLDS(Tensor::stack({x[0], x[1]}, 1), 0, 2, 1, 3);
  EXPECT_HOLDS(x.repeat({2}), 0, 1, 0, 1, 2, 3, 2, 3);
  EXPECT_HOLDS(x.repeat_interleave(2, 1), 0, 0, 1, 1, 2, 2, 3, 3);
  EXPECT_HOLDS(x.roll(-5), 1, 2, 3, 0);
  EXPECT_HOLDS(x.tril(), 0, 0, 2, 3);
  EXPECT_HOLDS(x[1].diag(), 2, 0, 0, 3);
  EXPECT_HOLDS(Tensor::meshgrid({x[0], counting({3})}, Indexing::kXY)[0], 0, 1, 0, 1, 0, 1);
  EXPECT_REFUSED(ValueError, "cannot join (2, 2) and (2, 3) along axis 0", Tensor::cat({x, counting({2, 3})}));
}

TEST(Join, CatKeepsNegativeZeroAndTakesLongLists) {
  EXPECT_HOLDS(1 / Tensor::cat({floats({-0.0}), floats({0.0}), floats({-0.0})}), -kInf, kInf, -kInf);
  const Tensor x = scattered({73});
  EXPECT_TRUE(same(Tensor::cat(x.split(1)), x));
  EXPECT_TRUE(same(slope([&](const Tensor& t) { return Tensor::cat(t.split(1)) * x.detach(); }, x), x));
}

TEST(Indexing, SlicesAsPythonDoes) {
  const Tensor x = counting({7});
  EXPECT_HOLDS(x[(Slice{1, 100, 2})], 1, 3, 5);
  EXPECT_HOLDS(x[(Slice{{}, {}, -3})], 6, 3, 0);
  EXPECT_HOLDS(x[(Slice{-2, -100, -4})], 5, 1);
  EXPECT_SHAPE(x[(Slice{5, 2})], "(0,)");
  EXPECT_SHAPE((counting({2, 3, 4})[{kNewAxis, kEllipsis, -1}]), "(1, 2, 3)");
  EXPECT_REFUSED(IndexError, "7 is out of range for an axis of size 7", x[7]);
  EXPECT_REFUSED(IndexError, "too many", x[{0, 0}]);
  EXPECT_REFUSED(IndexError, "not float32", x[x]);
}

TEST(Indexing, TensorsPickElements) {
  const Tensor x = counting({2, 3, 2});
  const Tensor pair = ints({1, 0});
  EXPECT_HOLDS((x[{Slice{}, ints({-1, 0}), pair}]), 5, 0, 11, 6);
  EXPECT_HOLDS((x[{pair, Slice{}, pair}]), 7, 9, 11, 0, 2, 4);
  EXPECT_HOLDS(x[x % 5 == 0], 0, 5, 10);
  EXPECT_THROW(x[ints({2})].to_vector<float>(), IndexError);
}

TEST(Indexing, WritesReachTheBase) {
  const Tensor x = Tensor::zeros({2, 3});
  x.set({0, Slice{{}, {}, -2}}, floats({1, 2}));
  x[1].set({ints({2, 0})}, floats({3, 4}));
  x.set({x == 0}, 9);
  EXPECT_HOLDS(x, 2, 9, 1, 4, 9, 3);
}

TEST(Indexing, BoundsMayBeSymbolic) {
  const Variable position("position", 0, 5);
  for (const int at : {1, 4}) {
    const Tensor cache = counting({6});
    const Dim start = position.bind(at);
    cache.set({Slice{start, start + 1}}, -1);
    EXPECT_HOLDS(cache[(Slice{0, start + 1})].reshape({1, -1}).mean(), (at * (at - 1) / 2.0 - 1) / (at + 1));
  }
}

TEST(Indexing, ASymbolicBoundNeedsToFitOnlyAsItIsBound) {
  const Variable position("position", 0, 9);
  const Tensor x = counting({6});
  const Dim start = position.bind(4);
  EXPECT_SHAPE(x[(Slice{start, start + 2})], "(2,)");
  EXPECT_HOLDS(x[(Slice{start, start + 2})] + x[start - 1], 7, 8);
  EXPECT_REFUSED(IndexError, "is 7, which is out of range", x[(Slice{start, start + 3})]);
}

TEST(Scatter, CombinesWhatMeets) {
  const Tensor x = floats({10, 20, 30});
  const Tensor index = ints({0, 0, 2});
  const Tensor source = floats({2, 4, 50});
  EXPECT_HOLDS(x.gather(0, index), 10, 10, 30);
  EXPECT_HOLDS(x.scatter(0, index, 1), 1, 20, 1);
  EXPECT_HOLDS(x.scatter_reduce(0, index, source, Combine::kProd), 80, 20, 1500);
  EXPECT_HOLDS(x.scatter_reduce(0, index, source, Combine::kMean, false), 3, 20, 50);
  EXPECT_HOLDS(x.scatter_reduce(0, index, source, Combine::kMax, false), 4, 20, 50);
  for (const Combine combine : {Combine::kSum, Combine::kProd, Combine::kMean, Combine::kMax, Combine::kMin}) {
    EXPECT_TRUE(gradient_matches([&](const Tensor& t) { return t[0].scatter_reduce(0, index, t[1], combine); },
                                 scattered({2, 3})));
  }
  EXPECT_REFUSED(TypeError, "cannot scatter int32 into float32", x.scatter(0, index, index));
}

TEST(Scatter, MasksSelect) {
  const Tensor x = floats({0, 5, 7, 0}).reshape({2, 2});
  EXPECT_HOLDS(x.nonzero(), 0, 1, 1, 0);
  EXPECT_HOLDS(x.nonzero(3, -1), 0, 1, 1, 0, -1, -1);
  EXPECT_HOLDS(x.masked_select(x > 0, 1), 5);
  EXPECT_HOLDS(x.masked_select(x > 0, 3, 9), 5, 7, 9);
  EXPECT_HOLDS(ints({2, 0}).one_hot(3), 0, 0, 1, 1, 0, 0);
}

}  // namespace
}  // namespace gradine::checks
