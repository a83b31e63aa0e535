#include "tensor/ops_checks.h"

namespace gradine::checks {
namespace {

struct Model {
  nn::Linear head{2, 1, false};
  std::vector<nn::BatchNorm> norms{nn::BatchNorm(2, 1e-5, false)};

  nn::State state() const { return nn::collect({{"head", head}, {"norms", norms}}); }
};

TEST(Layers, GiveTheExpectedShapes) {
  const Tensor images = counting({2, 4, 5, 5});
  EXPECT_SHAPE(nn::Linear(5, 3)(images), "(2, 4, 5, 3)");
  EXPECT_SHAPE(nn::Conv2d(4, 6, {2, 3}, {.padding = nn::same_padding({2, 3}), .groups = 2})(images), "(2, 6, 5, 5)");
  EXPECT_SHAPE(nn::Conv1d(5, 2, 3)(images[0]), "(4, 2, 3)");
  EXPECT_SHAPE(nn::ConvTranspose2d(4, 2, 3, {.stride = 2})(images), "(2, 2, 11, 11)");
  EXPECT_SHAPE(nn::LayerNorm2d(4)(images), "(2, 4, 5, 5)");
  EXPECT_SHAPE(nn::Embedding(9, 3)(ints({1, 8})), "(2, 3)");
  EXPECT_REFUSED(ValueError, "does not end in (4,)", nn::LayerNorm(4)(images));
  EXPECT_REFUSED(ValueError, "(batch, 3, ...), not (2, 4, 5, 5)", nn::BatchNorm(3)(images));
}

TEST(Layers, NormsStandardise) {
  const Tensor x = floats({1, 3, 10, 30}).reshape({1, 2, 2});
  EXPECT_HOLDS(nn::InstanceNorm(2, 0)(x), -1, 1, -1, 1);
  EXPECT_TRUE(same(nn::GroupNorm(1, 2)(x), nn::LayerNorm(Ints{2, 2})(x)));
  EXPECT_HOLDS(nn::RMSNorm(2, 0)(floats({1, 7})), 0.2, 1.4);
}

TEST(Layers, BatchNormLearnsItsStatisticsWhileTraining) {
  const nn::BatchNorm norm(1, 0, true, true, 0.5);
  const Tensor x = floats({1, 5}).unsqueeze(1);
  {
    const Context training("TRAINING", 1);
    EXPECT_HOLDS(norm(x), -1, 1);
  }
  EXPECT_HOLDS(norm(x), -0.5 / std::sqrt(4.5), 3.5 / std::sqrt(4.5));
  EXPECT_HOLDS(norm.num_batches_tracked, 1);
}

TEST(Layers, LSTMCellOrdersItsGatesAsPyTorchDoes) {
  const nn::LSTMCell cell(1, 1);
  cell.weight_ih.assign(floats({100, 0, 0.5, 0}).unsqueeze(1));
  const Tensor x = Tensor::ones({1, 1});
  EXPECT_HOLDS(cell(x).first, 0.5 * std::tanh(std::tanh(0.5)));
  EXPECT_HOLDS(cell(x, nn::LSTMCell::Memory(x * 0, x * 4)).second, 2 + std::tanh(0.5));
}

TEST(State, IsListedByNameAndLoadedAsACopy) {
  const Model source;
  const Model target;
  std::vector<std::string> names;
  for (const auto& named : source.state()) names.push_back(named.first);
  EXPECT_THAT(names, testing::ElementsAre("head.weight", "norms.0.num_batches_tracked", "norms.0.running_mean",
                                          "norms.0.running_var"));
  source.head.weight.assign(floats({1, 2}));
  nn::load_state(target.state(), source.state());
  source.head.weight *= 2;
  EXPECT_HOLDS(target.head.weight, 1, 2);
  EXPECT_REFUSED(ValueError, "no saved value for 'head.weight'", nn::load_state(target.state(), {}));
}

}  // namespace
}  // namespace gradine::checks
