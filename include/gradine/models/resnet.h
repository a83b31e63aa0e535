// ResNet, with basic or bottleneck blocks. Tensors and settings have transformers' names.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "gradine/state.h"
#include "gradine/tensor.h"

namespace gradine::models {

/// The defaults are ResNet-50's, with no classifier.
struct ResNetConfig {
  int64_t num_channels = 3;
  int64_t embedding_size = 64;
  std::vector<int64_t> hidden_sizes = {256, 512, 1024, 2048};
  std::vector<int64_t> depths = {3, 4, 6, 3};
  std::string layer_type = "bottleneck";  ///< or "basic"
  bool downsample_in_first_stage = false;
  bool downsample_in_bottleneck = false;
  /// The name of each class.
  std::vector<std::string> labels;
};

/// Copies share their weights. Batch norm follows the setting TRAINING.
class ResNet {
 public:
  /// With random weights.
  explicit ResNet(const ResNetConfig& config);
  /// From a model's name or folder. The weights become float32.
  explicit ResNet(const std::string& model);
  /// On these very tensors.
  ResNet(ResNetConfig config, const nn::State& weights);

  /// The logits, (batch, labels), of normalised images, (batch, channels, height, width).
  Tensor operator()(const Tensor& pixels) const;
  /// What the classifier is given: the last stage's average over each image, (batch, hidden_sizes.back()).
  Tensor features(const Tensor& pixels) const;
  /// For fine-tuning: a model that shares all weights with this one but those of its classifier, which are random.
  ResNet with_labels(std::vector<std::string> labels) const;

  const ResNetConfig& config() const { return config_; }
  nn::State state() const { return {weights_.begin(), weights_.end()}; }

 private:
  ResNetConfig config_;
  std::map<std::string, Tensor> weights_;
};

}  // namespace gradine::models
