// Layers. Each is a struct of public tensors and settings: call it to apply it, and see state.h for `state()`.
// Weights have PyTorch's layouts, so its checkpoints load.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "gradine/state.h"
#include "gradine/tensor.h"

namespace gradine::nn {

/// What most layers hold.
struct Weighted {
  State state() const;

  Tensor weight;
  std::optional<Tensor> bias;
};

/// The scale and the shift that follow a normalisation, where it has them.
struct Affine {
  State state() const;

  std::optional<Tensor> weight;
  std::optional<Tensor> bias;
};

struct Linear : Weighted {
  Linear(int64_t in_features, int64_t out_features, bool bias = true);
  Tensor operator()(const Tensor& x) const;
};

/// Has as many spatial axes as `kernel_size` has entries, and two for a single size.
struct Conv2d : Weighted {
  Conv2d(int64_t in_channels, int64_t out_channels, const Ints& kernel_size, ConvOptions options = {},
         bool bias = true);
  Tensor operator()(const Tensor& x) const;

  ConvOptions options;
};

struct Conv1d : Conv2d {
  Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, ConvOptions options = {}, bool bias = true)
      : Conv2d(in_channels, out_channels, Ints{kernel_size}, std::move(options), bias) {}
};

struct ConvTranspose2d : Weighted {
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, const Ints& kernel_size, ConvOptions options = {},
                  bool bias = true);
  Tensor operator()(const Tensor& x) const;

  ConvOptions options;
};

struct ConvTranspose1d : ConvTranspose2d {
  ConvTranspose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, ConvOptions options = {},
                  bool bias = true)
      : ConvTranspose2d(in_channels, out_channels, Ints{kernel_size}, std::move(options), bias) {}
};

/// The padding under which a convolution of stride 1 keeps the size of its input.
Ints same_padding(const Ints& kernel_size, const Ints& dilation = 1);

/// Normalises each channel (axis 1): while training by the batch's statistics, and otherwise by the running ones.
struct BatchNorm : Affine {
  explicit BatchNorm(int64_t channels, double eps = 1e-5, bool affine = true, bool track_running_stats = true,
                     double momentum = 0.1);
  Tensor operator()(const Tensor& x) const;
  State state() const;

  double eps;
  double momentum;
  Tensor num_batches_tracked;
  std::optional<Tensor> running_mean;
  std::optional<Tensor> running_var;
};

using BatchNorm2d = BatchNorm;
using BatchNorm3d = BatchNorm;

struct GroupNorm : Affine {
  GroupNorm(int64_t num_groups, int64_t num_channels, double eps = 1e-5, bool affine = true);
  Tensor operator()(const Tensor& x) const;

  int64_t num_groups;
  int64_t num_channels;
  double eps;
};

struct InstanceNorm : GroupNorm {
  explicit InstanceNorm(int64_t num_features, double eps = 1e-5, bool affine = true)
      : GroupNorm(num_features, num_features, eps, affine) {}
};

/// Normalises over the last axes, which must have `normalized_shape`.
struct LayerNorm : Affine {
  explicit LayerNorm(const Ints& normalized_shape, double eps = 1e-5, bool elementwise_affine = true);
  Tensor operator()(const Tensor& x) const;

  Shape normalized_shape;
  double eps;
};

/// Normalises over the channels of (N, C, H, W).
struct LayerNorm2d : LayerNorm {
  using LayerNorm::LayerNorm;
  Tensor operator()(const Tensor& x) const;
};

struct RMSNorm {
  explicit RMSNorm(int64_t size, double eps = 1e-6, bool elementwise_affine = true);
  Tensor operator()(const Tensor& x) const;
  State state() const;

  double eps;
  std::optional<Tensor> weight;
};

struct Embedding {
  Embedding(int64_t vocab_size, int64_t embed_size);
  Tensor operator()(const Tensor& indices) const;
  State state() const;

  Tensor weight;
};

struct LSTMCell {
  /// The hidden state and the cell state.
  using Memory = std::pair<Tensor, Tensor>;

  LSTMCell(int64_t input_size, int64_t hidden_size, bool bias = true);
  Memory operator()(const Tensor& x, const std::optional<Memory>& memory = {}) const;
  State state() const;

  Tensor weight_ih;
  Tensor weight_hh;
  std::optional<Tensor> bias_ih;
  std::optional<Tensor> bias_hh;
};

}  // namespace gradine::nn
