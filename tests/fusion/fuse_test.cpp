#include <gtest/gtest.h>

#include "tensor/ops_checks.h"

namespace gradine {
namespace {

using namespace checks;

Tensor data(const Shape& shape, double seed = 0) { return scattered(shape, seed).cast(DType::kFloat32).realize(); }

/// What realising `tensors` together costs, with long sums left in one piece.
Counters cost_of(const std::vector<Tensor>& tensors) {
  const Context one_thread("THREADS", 1);
  reset_counters();
  realize(tensors);
  return counters();
}

TEST(Fusion, MovementAndElementwiseOpsAreOneKernel) {
  const Tensor x = data({6, 8});
  EXPECT_EQ(cost_of({((x.transpose().flip({0}) * 2).exp() + x.reshape({8, 6})).relu()}).kernels, 1);
}

TEST(Fusion, BiasAndActivationGoIntoTheProductsLastStore) {
  EXPECT_EQ(cost_of({(data({9, 20}).matmul(data({20, 12})) + data({12})).gelu()}).kernels, 1);
}

TEST(Fusion, ValuesThatReadEachOtherInStepShareAKernel) {
  const Tensor gradient = data({100});
  const Tensor first = data({100}, 1) * 0.9 + gradient;
  const Tensor second = data({100}, 2) * 0.99 + gradient * gradient;
  EXPECT_EQ(cost_of({first, second, data({100}, 3) - first / second.sqrt()}).kernels, 1);
}

TEST(Fusion, ReductionsOverTheSameTensorShareASweep) {
  const Tensor x = data({7, 50});
  EXPECT_EQ(cost_of({x.sum(1), x.max(1)}).kernels, 1);
}

TEST(Fusion, ABroadcastDifferenceIsNeverStored) {
  const Tensor difference = data({300, 1, 16}) - data({1, 300, 16}, 1);
  const Counters cost = cost_of({(difference * difference).sum(2)});
  EXPECT_EQ(cost.kernels, 1);
  EXPECT_LT(cost.bytes, 300 * 300 * 4 * 2);
}

TEST(Fusion, EachGradientOfAConvolutionIsOneKernel) {
  const Tensor image = data({2, 8, 9, 9});
  const Tensor weight = data({8, 8, 3, 3}, 1);
  for (const Tensor& gradient : image.conv2d(weight).gradient({image, weight}, data({2, 8, 7, 7}, 2))) {
    EXPECT_EQ(cost_of({gradient}).kernels, 1);
  }
}

TEST(Fusion, ALongChainIsCutIntoKernelsThatCompileOnce) {
  Tensor x = data({19});
  for (int step = 0; step < 3000; ++step) x = x * (1 - step * 1e-7) + step * 1e-6;
  const Counters cost = cost_of({x});
  EXPECT_GT(cost.kernels, 10);
  EXPECT_LE(cost.compiled, 5);
}

TEST(Fusion, TheSameWorkOnOtherSlicesCompilesOnce) {
  const Tensor rows = data({50, 23});
  std::vector<Tensor> sums;
  sums.reserve(50);
  for (int row = 0; row < 50; ++row) sums.push_back(rows[row].exp().sum());
  EXPECT_LE(cost_of(sums).compiled, 1);
  EXPECT_TRUE(same(sums[37], rows.exp().sum(1)[37]));
}

TEST(Fusion, AnIndexUnderPaddingIsReadOnlyWhereItExists) {
  const Context checked("DEV", "INTERP");
  const Tensor picked = floats({1, 2, 3}).reshape({1, 3})[{Slice{}, ints({1, 1, 0})}];
  EXPECT_TRUE(holds(picked.pad({{1, 0}, {1, 1}}).flatten() * 2, {0, 0, 0, 0, 0, 0, 4, 4, 2, 0}));
}

TEST(Fusion, AFailedIndexCheckNamesTheIndex) {
  EXPECT_THAT([] { data({2, 3}).cross_entropy(ints({0, -1})).realize(); },
              testing::ThrowsMessage<IndexError>(testing::HasSubstr("index -1 is out of range for an axis of size 3")));
}

Tensor one_hot_rows(const Tensor& ids, int64_t classes, DType dtype) {
  return ids.unsqueeze(1).eq(Tensor::arange(classes)).cast(dtype);
}

TEST(ClosedForms, AOneHotProductIsALookup) {
  const Tensor table = data({500, 6});
  const Tensor ids = Tensor::arange(200) * 7 % 500;
  const Tensor rows = one_hot_rows(ids.contiguous().realize(), 500, DType::kFloat32).matmul(table);
  EXPECT_LT(cost_of({rows}).flops, 200 * 500 * 6 / 20);
  EXPECT_TRUE(same(rows, table[ids], 0));
}

TEST(ClosedForms, AOneHotProductStillSpreadsWhatIsNotFinite) {
  const Tensor table = counting({20, 3});
  table[4][1].assign(floats({kInf}));
  table[9][2].assign(floats({kNaN}));
  const Tensor mask = one_hot_rows(ints({4, 9, 0, -1, 20, 19, 4, 4, 4, 4}), 20, DType::kFloat32);
  const Tensor fused = mask.matmul(table.realize()).realize();
  EXPECT_TRUE(holds(fused[0], {12, kInf, kNaN}));
  EXPECT_TRUE(holds(fused[3], {0, kNaN, kNaN}));
  EXPECT_TRUE(same(fused, mask.realize().matmul(table), 0));
}

TEST(ClosedForms, AMaskThatPicksNothingGivesZero) {
  const Tensor ids = Tensor::from(std::vector<int64_t>{3, -1, 50, INT64_MIN, INT64_MAX, 49});
  const Tensor picked = ids.unsqueeze(1).eq(Tensor::arange(50)).where(counting({50}) + 1, 0).sum(1);
  EXPECT_LT(cost_of({picked}).flops, 50);
  EXPECT_TRUE(holds(picked, {4, 0, 0, 0, 0, 50}));
}

TEST(ClosedForms, ASumOverARangeComparisonIsArithmetic) {
  constexpr int64_t kLong = 2'000'000'000;
  const Tensor limits = ints({-5, 0, 17, INT32_MAX}).unsqueeze(1);
  const Tensor positions = Tensor::arange(kLong);
  const std::vector<Tensor> counts{(positions < limits).sum(1), (positions >= limits).sum(1),
                                   ((positions <= limits) & (positions > 9)).sum(1)};
  for (const Tensor& count : counts) EXPECT_LT(cost_of({count}).flops, 100);
  EXPECT_TRUE(holds(counts[0], {0, 0, 17, kLong}, 0));
  EXPECT_TRUE(holds(counts[1], {kLong, kLong, kLong - 17, 0}, 0));
  EXPECT_TRUE(holds(counts[2], {0, 0, 8, kLong - 10}, 0));
}

}  // namespace
}  // namespace gradine
