// Makes an image what a model expects, as the model's preprocessor_config.json says.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gradine/tensor.h"

namespace gradine::models {

class ImageProcessor {
 public:
  /// From a model's name or folder. It knows transformers' processors for ConvNeXt, which ResNet uses, CLIP and ViT.
  explicit ImageProcessor(const std::string& model);

  /// From the uint8 (height, width, channels) of `load_image` to float32 (3, height, width): resized as PIL does it,
  /// cropped about its centre and normalised. Grey becomes RGB and alpha is dropped. It reads the image's values.
  Tensor operator()(const Tensor& image) const;

 private:
  /// The height and the width.
  using Size = std::pair<int64_t, int64_t>;

  Size resized(const Size& size) const;

  std::optional<int64_t> shortest_edge_;
  std::optional<Size> size_;
  std::optional<Size> crop_;
  int64_t resample_ = 2;
  double rescale_ = 1;
  std::vector<double> mean_{0, 0, 0};
  std::vector<double> std_{1, 1, 1};
};

}  // namespace gradine::models
