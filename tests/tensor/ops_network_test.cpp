#include "tensor/ops_checks.h"

namespace gradine::checks {
namespace {

TEST(Convolution, PadsStridesDilatesAndGroups) {
  const Tensor x = counting({1, 1, 3, 3});
  const Tensor kernel = counting({1, 1, 2, 2});
  EXPECT_HOLDS(x.conv2d(kernel, floats({100})), 119, 125, 137, 143);
  EXPECT_HOLDS(x.conv2d(kernel, {}, {.stride = 2, .padding = {1, 0, 0, -1}}), 9, 25);
  EXPECT_HOLDS(x.conv2d(kernel, {}, {.dilation = 2}), 38);
  EXPECT_HOLDS(counting({2, 2}).conv2d(floats({1, 2, 3, 4}).reshape({4, 1, 1}), {}, {.groups = 2}), 0, 1, 0, 2, 6, 9, 8,
               12);
  EXPECT_REFUSED(ValueError, "has 1 channels, but the weight (1, 2, 2, 2) takes 2", x.conv2d(counting({1, 2, 2, 2})));
  EXPECT_REFUSED(ValueError, "does not fit the padded input", kernel.conv2d(x));
}

TEST(Convolution, TheTransposedOneIsItsGradient) {
  const ConvOptions options{
      .stride = {2, 3}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2, .output_padding = {1, 0}};
  const Tensor x = scattered({2, 4, 6, 6});
  const Tensor weight = scattered({6, 2, 3, 2}, 1);
  const Tensor y = x.conv2d(weight, {}, options);
  const Tensor upstream = scattered(y.shape(), 2);
  EXPECT_TRUE(same(upstream.conv_transpose2d(weight, {}, options), (y * upstream).sum().gradient({x})[0]));
}

TEST(Pooling, HandlesPaddingAndCeilMode) {
  const Tensor x = floats({-1, -5, -3, -2, -4});
  EXPECT_HOLDS(x.max_pool2d({2}, {.padding = 1}), -1, -3, -2);
  EXPECT_HOLDS(x.max_pool2d({2}, {.ceil_mode = true}), -1, -2, -4);
  EXPECT_HOLDS(x.avg_pool2d({2}, {.padding = 1, .ceil_mode = true}), -0.5, -4, -3);
  EXPECT_HOLDS(x.avg_pool2d({2}, {.padding = 1, .count_include_pad = false}), -1, -4, -3);
  EXPECT_HOLDS(x.avg_pool2d({3}, {.ceil_mode = true}), -3, -3);
  const auto [best, places] = x.max_pool2d_with_indices({2});
  EXPECT_HOLDS(best.max_unpool2d(places, {2}), -1, 0, 0, -2);
  EXPECT_HOLDS(slope([](const Tensor& t) { return t.max_pool2d(); }, floats({1, 1, 1, 1}).reshape({2, 2})), 1, 0, 0, 0);
}

TEST(Interpolation, ResizesInEveryMode) {
  const Tensor x = floats({0, 4, 8});
  EXPECT_HOLDS(x.interpolate({6}), 0, 1, 3, 5, 7, 8);
  EXPECT_HOLDS(x.interpolate({5}, Interpolation::kLinear, true), 0, 2, 4, 6, 8);
  EXPECT_HOLDS(x.interpolate({2}, Interpolation::kNearest), 0, 4);
  EXPECT_HOLDS(x.interpolate({2}, Interpolation::kNearestExact), 0, 8);
}

TEST(Attention, MasksAndSharesHeads) {
  const Tensor q = scattered({4, 3, 4});
  const Tensor k = scattered({2, 3, 4}, 1);
  const Tensor repeated = k.repeat_interleave(2, 0);
  const Tensor allowed = Tensor::ones({3, 3}, DType::kBool).tril();
  const Tensor expected = allowed.where(q.matmul(repeated.transpose(1, 2)) / 2, -kInf).softmax().matmul(repeated);
  EXPECT_TRUE(same(q.scaled_dot_product_attention(k, k, {}, {.is_causal = true, .enable_gqa = true}), expected));
  EXPECT_TRUE(same(q.scaled_dot_product_attention(repeated, repeated, allowed), expected));
  EXPECT_TRUE(same(q.scaled_dot_product_attention(q, q, allowed & false), q.zeros_like()));
}

TEST(Losses, CrossEntropyTakesIndicesOrProbabilities) {
  const Tensor logits = scattered({3, 4});
  const Tensor labels = ints({3, 0, 1});
  EXPECT_HOLDS(floats({0, std::log(3)}).cross_entropy(ints({1})[0]), std::log(4.0 / 3));
  EXPECT_TRUE(same(logits.cross_entropy(labels), logits.log_softmax().nll_loss(labels)));
  EXPECT_TRUE(same(logits.cross_entropy(labels, {.label_smoothing = 0.2}),
                   logits.cross_entropy(labels.one_hot(4), {.label_smoothing = 0.2})));
  EXPECT_TRUE(same(logits.sparse_categorical_crossentropy(ints({-1, 0, -1})), logits[1].cross_entropy(labels[1])));
  EXPECT_TRUE(gradient_matches([&](const Tensor& x) { return x.cross_entropy(labels, {.ignore_index = 0}); }, logits));
  EXPECT_HOLDS(counting({2, 2}).nll_loss(ints({1, 0}), floats({1, 3})), -1.25);
  EXPECT_THROW(logits.cross_entropy(ints({0, -1, 0})).item(), IndexError);
  EXPECT_REFUSED(ValueError, "need class indices of shape (3,), not (2,)", logits.cross_entropy(ints({0, 1})));
}

TEST(Losses, BinaryCrossEntropyStaysFinite) {
  const Tensor x = scattered({4});
  const Tensor target = doubles({0, 1, 0.3, 1});
  EXPECT_TRUE(same(x.binary_crossentropy_logits(target), x.sigmoid().binary_crossentropy(target)));
  EXPECT_HOLDS(floats({0, 1}).binary_crossentropy(floats({1, 1}), Reduction::kNone), 100, 0);
  EXPECT_TRUE(gradient_matches([&](const Tensor& p) { return p.binary_crossentropy(target); }, x.abs().realize()));
}

TEST(Random, IsThreefry) {
  Tensor::manual_seed(0);
  EXPECT_EQ(Tensor::rand({}).item<double>(), std::ldexp(0x6b200159 >> 8, -24));  // the published vector for zeros
}

TEST(Random, DependsOnTheOrderOfCallsAlone) {
  Tensor::manual_seed(5);
  const Tensor first = Tensor::rand({3});
  const Tensor saved = Tensor::random_state();
  const Tensor second = Tensor::rand({3}).realize();
  EXPECT_FALSE(same(first, second));
  Tensor::manual_seed(5);
  EXPECT_TRUE(same(Tensor::rand({3}), first, 0));
  Tensor::manual_seed(6);
  Tensor::set_random_state(saved);
  EXPECT_TRUE(same(Tensor::rand({3}), second, 0));
}

TEST(Random, FollowsItsDistributions) {
  Tensor::manual_seed(1);
  const auto [deviation, mean] = Tensor::normal({4000}, 3, 2).std_mean();
  EXPECT_NEAR(mean.item<double>(), 3, 0.15);
  EXPECT_NEAR(deviation.item<double>(), 2, 0.1);
  const Tensor integers = Tensor::randint({200}, -2, 3);
  EXPECT_HOLDS(Tensor::stack({integers.min(), integers.max()}), -2, 2);
  EXPECT_LT(Tensor::rand({2000}, DType::kBFloat16).max().item<double>(), 1);
  EXPECT_TRUE(same(Tensor::randperm(20).sort().first, Tensor::arange(20)));
  EXPECT_NEAR(floats({1, 0, 3}).multinomial(2000, true).mean().item<double>(), 1.5, 0.1);
  EXPECT_HOLDS(floats({1, 0, 3}).multinomial(2).sort().first, 0, 2);
}

TEST(Dropout, ActsOnlyWhileTraining) {
  Tensor::manual_seed(2);
  const Tensor x = Tensor::ones({2000});
  EXPECT_TRUE(same(x.dropout(0.75), x));
  const Context training("TRAINING", 1);
  const Tensor dropped = x.dropout(0.75);
  EXPECT_HOLDS(dropped.max(), 4);
  EXPECT_NEAR((dropped == 0).mean().item<double>(), 0.75, 0.05);
  EXPECT_REFUSED(ValueError, "p must lie in [0, 1]", x.dropout(2));
}

}  // namespace
}  // namespace gradine::checks
