#include "tensor/ops_checks.h"

namespace gradine::checks {
namespace {

TEST(Reductions, TakeAnyAxes) {
  const Tensor x = counting({2, 3, 2});
  EXPECT_HOLDS(x.sum({0, -1}), 14, 22, 30);
  EXPECT_SHAPE(x.mean({0, 2}, kKeepDim), "(1, 3, 1)");
  EXPECT_HOLDS(x.var(), 13);
  EXPECT_HOLDS(x[0].std(0, false, 0), std::sqrt(8.0 / 3), std::sqrt(8.0 / 3));
  EXPECT_HOLDS((x > 6).any({1, 2}), 0, 1);
  EXPECT_HOLDS(floats({3, -4}).norm(), 5);
  EXPECT_HOLDS(floats({3, -4}).norm(kInf), 4);
  EXPECT_HOLDS(Tensor::full({3}, 100, DType::kInt8).sum(), 300);
  EXPECT_HOLDS(Tensor::ones({4096}, DType::kFloat16).sum(), 4096);
  EXPECT_HOLDS(Tensor::zeros({0}).sum(), 0);
  EXPECT_REFUSED(IndexError, "max: an empty axis of (0,)", Tensor::zeros({0}).max());
}

TEST(Reductions, RespectNaNAndInfinity) {
  const Tensor x = floats({1, 7, 7, 2, kNaN, 9, -kInf, -kInf, -kInf}).reshape({3, 3});
  EXPECT_HOLDS(x.max(1), 7, kNaN, -kInf);
  EXPECT_HOLDS(x.argmax(1), 1, 1, 0);
  EXPECT_HOLDS(x.logsumexp(1), 7 + std::log(2 + std::exp(-6)), kNaN, -kInf);
  EXPECT_HOLDS(slope([](const Tensor& t) { return t.norm(); }, floats({0, 0})), 0, 0);
}

TEST(Scans, RunAlongAnAxis) {
  const Tensor x = floats({2, 3, 3, 1});
  EXPECT_HOLDS(x.cumsum(), 2, 5, 8, 9);
  EXPECT_HOLDS(x.cumprod(0), 2, 6, 18, 18);
  EXPECT_HOLDS(x.cummax().first, 2, 3, 3, 3);
  EXPECT_HOLDS(x.cummax().second, 0, 1, 2, 2);
  EXPECT_HOLDS(floats({-kInf, -1000, -1000, 1000, 0}).logcumsumexp(), -kInf, -1000, -1000 + std::log(2), 1000, 1000);
  EXPECT_TRUE(gradient_matches([](const Tensor& t) { return t.cumprod(0); }, doubles({2, -3, 0, 5, 0, 7})));
}

TEST(Sorting, IsStableAndPutsNaNLast) {
  const Tensor x = floats({2, kNaN, 0.0, -kInf, -0.0, 2, -1});
  EXPECT_HOLDS(x.sort().first, -kInf, -1, 0, 0, 2, 2, kNaN);
  EXPECT_HOLDS(x.argsort(), 3, 6, 2, 4, 0, 5, 1);
  EXPECT_HOLDS(x.topk(3).second, 1, 0, 5);
  EXPECT_HOLDS(x.median(), kNaN);
  EXPECT_HOLDS(ints({4, -1, 3, 2}).median(), 2);
  EXPECT_HOLDS(ints({1, 3, 3, 5, 9}).searchsorted(ints({0, 3, 6, 10})), 0, 1, 4, 5);
  EXPECT_HOLDS(ints({1, 3, 3, 5, 9}).searchsorted(3, true), 3);
}

TEST(Matmul, TakesVectorsAndBatches) {
  const Tensor a = counting({2, 3});
  EXPECT_HOLDS(a.matmul(a.T()), 5, 14, 14, 50);
  EXPECT_HOLDS(a.matmul(a[0]), 5, 14);
  EXPECT_HOLDS(floats({1, 2}).matmul(a), 6, 9, 12);
  EXPECT_SHAPE(counting({4, 1, 5, 2}).matmul(counting({3, 2, 6})), "(4, 3, 5, 6)");
  EXPECT_HOLDS(counting({1, 0}).matmul(counting({0, 2})), 0, 0);
  EXPECT_REFUSED(ValueError, "matmul: cannot multiply (2, 3) by (2, 3): the inner sizes 3 and 2 differ", a.matmul(a));
}

TEST(Einsum, AgreesWithOtherOps) {
  const Tensor a = scattered({2, 3, 3});
  const Tensor b = scattered({3, 2}, 1);
  EXPECT_TRUE(same(Tensor::einsum("...ij,jk", {a, b}), a.matmul(b)));
  EXPECT_TRUE(same(Tensor::einsum("bii -> b", {a}), a.diagonal(0, 1, 2).sum(1)));
  EXPECT_TRUE(same(Tensor::einsum("ij,kj,kl->li", {b, b, a[0]}), b.matmul(b.T()).matmul(a[0]).T()));
  EXPECT_REFUSED(ValueError, "does not label the axes of (3, 2)", Tensor::einsum("ijk", {b}));
}

TEST(Decompositions, RebuildTheMatrix) {
  for (const Tensor& a : {scattered({5, 3}), scattered({2, 4}), Tensor::ones({3, 3}, DType::kFloat64)}) {
    const auto [q, r] = a.qr();
    EXPECT_TRUE(same(q.matmul(r), a, 1e-12));
    EXPECT_TRUE(same(q.T().matmul(q), Tensor::eye(a.size(0)), 1e-12));
    const auto [u, values, v] = a.svd(false);
    realize({u, values, v});
    EXPECT_TRUE(same((u * values).matmul(v), a, 1e-12));
    EXPECT_TRUE(same(u.T().matmul(u), Tensor::eye(values.size(0)), 1e-12));
    EXPECT_TRUE(same(values.sort(0, true).first, values, 1e-12));
  }
}

TEST(Keccak, GivesThePublishedDigestOfAbc) {
  const Tensor digest = Tensor::from(std::vector<uint8_t>{'a', 'b', 'c'}).keccak();
  EXPECT_SHAPE(digest, "(32,)");
  EXPECT_HOLDS(digest[(Slice{0, 8})], 0x3a, 0x98, 0x5d, 0xa7, 0x4f, 0xe2, 0x25, 0xb2);
}

TEST(Scans, ALongRunningSumKeepsItsSmallTerms) {
  const Tensor terms = Tensor::cat({floats({0x1p24}), Tensor::ones({99'999})});
  EXPECT_NEAR(terms.cumsum()[-1].item<double>(), 0x1p24 + 99'999, 1000);
}

}  // namespace
}  // namespace gradine::checks
