// Trains a small network to tell which points lie inside a circle, saves it to mlp.safetensors, and loads it again.
#include <gradine/files.h>
#include <gradine/gradine.h>

#include <cstdio>
#include <exception>

using namespace gradine;

struct MLP {
  nn::Linear hidden{2, 32}, head{32, 2};

  Tensor operator()(const Tensor& x) const { return head(hidden(x).relu()); }
  nn::State state() const { return nn::collect({{"hidden", hidden}, {"head", head}}); }
};

std::pair<Tensor, Tensor> batch(int size) {
  const Tensor points = Tensor::randn({size, 2});
  return {points, (points.square().sum(1) < 1.5).cast(DType::kInt32)};
}

double accuracy(const MLP& model, const Tensor& points, const Tensor& labels) {
  return (model(points).argmax(1) == labels).mean().item<double>();
}

int main() try {
  Tensor::manual_seed(0);
  const MLP model;
  optim::Adam optimizer(nn::parameters(model), {.lr = 0.02});

  const auto train_step = jit([&](const Tensor& points, const Tensor& labels) {
    optimizer.zero_grad();
    const Tensor loss = model(points).cross_entropy(labels).backward();
    optimizer.step();
    return loss;
  });

  for (int step = 1; step <= 300; ++step) {
    const Context training("TRAINING", 1);
    const auto [points, labels] = batch(256);
    const Tensor loss = train_step(points, labels);
    if (step % 100 == 0) std::printf("step %d: loss %.3f\n", step, loss.item<double>());
  }

  const auto [test_points, test_labels] = batch(1000);
  std::printf("trained: accuracy %.1f%%\n", 100 * accuracy(model, test_points, test_labels));
  safe_save(model.state(), "mlp.safetensors");

  const MLP restored;
  nn::load_state(restored.state(), load_tensors("mlp.safetensors"));
  std::printf("restored: accuracy %.1f%%\n", 100 * accuracy(restored, test_points, test_labels));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
