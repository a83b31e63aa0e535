// CLIP: towers that embed texts and images in one space. Tensors and settings have transformers' names.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "gradine/state.h"
#include "gradine/tensor.h"

namespace gradine::models {

/// The defaults are those of ViT-B/32.
struct ClipConfig {
  struct Tower {
    int64_t hidden_size;
    int64_t intermediate_size;
    int64_t num_attention_heads;
    int64_t num_hidden_layers = 12;
    std::string hidden_act = "quick_gelu";  ///< or "gelu", "gelu_new" or "gelu_pytorch_tanh"
    double layer_norm_eps = 1e-5;
  };

  Tower text{512, 2048, 8};
  Tower vision{768, 3072, 12};
  int64_t projection_dim = 512;
  int64_t vocab_size = 49408;
  int64_t max_position_embeddings = 77;
  int64_t eos_token_id = 49407;
  int64_t num_channels = 3;
  int64_t image_size = 224;
  int64_t patch_size = 32;
};

/// Copies share their weights.
class Clip {
 public:
  /// From a model's name or folder. The weights become float32.
  explicit Clip(const std::string& model);
  /// On these very tensors.
  Clip(ClipConfig config, const nn::State& weights);

  /// From (batch, length) to (batch, projection_dim), not normalised. Each row must hold the token that ends a text,
  /// and what follows that has no effect.
  Tensor encode_text(const Tensor& input_ids) const;
  /// From normalised images, (batch, channels, image_size, image_size), to (batch, projection_dim), not normalised.
  Tensor encode_image(const Tensor& pixels) const;
  /// How well each text fits each image, as logits of the shape (images, texts).
  Tensor operator()(const Tensor& input_ids, const Tensor& pixels) const;

  const ClipConfig& config() const { return config_; }
  nn::State state() const { return {weights_.begin(), weights_.end()}; }

 private:
  ClipConfig config_;
  std::map<std::string, Tensor> weights_;
};

}  // namespace gradine::models
