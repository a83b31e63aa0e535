// Layers. A Python layer owns its tensors as plain attributes: it takes their initial values from the C++ layer, and
// puts them into a weightless one for each call.
#include "bindings/define.h"
#include "gradine/nn.h"

namespace gradine::bindings {
namespace {

using OptionalTensor = std::optional<Tensor>;
using Tensors = std::vector<OptionalTensor>;

template <class Layer>
Tensors weight_and_bias(const Layer& layer) {
  return {layer.weight, layer.bias};
}

template <class Layer>
Tensors new_conv(int64_t inputs, int64_t outputs, const Ints& kernel_size, const ConvOptions& options, bool bias) {
  return weight_and_bias(Layer(inputs, outputs, kernel_size, options, bias));
}

Tensors new_batch_norm(int64_t channels, bool affine, bool track_running_stats) {
  const nn::BatchNorm layer(channels, 1e-5, affine, track_running_stats);
  return {layer.weight, layer.bias, layer.num_batches_tracked, layer.running_mean, layer.running_var};
}

Tensors new_lstm_cell(int64_t inputs, int64_t hidden, bool bias) {
  const nn::LSTMCell cell(inputs, hidden, bias);
  return {cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh};
}

Tensor batch_norm(const Tensor& x, double eps, double momentum, nb::handle tensors) {
  nn::BatchNorm layer(1, eps, false, false, momentum);
  parse_fields(tensors, layer.weight, layer.bias, layer.num_batches_tracked, layer.running_mean, layer.running_var);
  return layer(x);
}

Tensor group_norm(const Tensor& x, int64_t groups, int64_t channels, double eps, nb::handle tensors) {
  nn::GroupNorm layer(groups, channels, eps, false);
  parse_fields(tensors, layer.weight, layer.bias);
  return layer(x);
}

template <class Layer>
Tensor layer_norm(const Tensor& x, const Ints& shape, double eps, nb::handle tensors) {
  Layer layer(shape, eps, false);
  parse_fields(tensors, layer.weight, layer.bias);
  return layer(x);
}

Tensor rms_norm(const Tensor& x, double eps, const OptionalTensor& weight) {
  nn::RMSNorm layer(1, eps, false);
  layer.weight = weight;
  return layer(x);
}

/// For layers that cannot be built without weights. Drawing those must not disturb the program's random numbers.
template <class Layer>
Layer blank() {
  static const Layer* const layer = [] {
    const Tensor generator = Tensor::random_state();
    const auto* made = new Layer(1, 1);
    Tensor::set_random_state(generator);
    return made;
  }();
  return *layer;
}

Tensor embedding(const Tensor& indices, const Tensor& weight) {
  auto layer = blank<nn::Embedding>();
  layer.weight = weight;
  return layer(indices);
}

nn::LSTMCell::Memory lstm_cell(const Tensor& x, const std::optional<nn::LSTMCell::Memory>& memory, nb::handle tensors) {
  auto cell = blank<nn::LSTMCell>();
  parse_fields(tensors, cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh);
  return cell(x, memory);
}

}  // namespace

void bind_layers(nb::module_& module) {
  define(module, "Linear",
         [](int64_t inputs, int64_t outputs, bool bias) { return weight_and_bias(nn::Linear(inputs, outputs, bias)); });
  define(module, "Conv2d", new_conv<nn::Conv2d>);
  define(module, "ConvTranspose2d", new_conv<nn::ConvTranspose2d>);
  define(module, "BatchNorm", new_batch_norm);
  define(module, "GroupNorm", [](int64_t groups, int64_t channels, bool affine) {
    return weight_and_bias(nn::GroupNorm(groups, channels, 1e-5, affine));
  });
  define(module, "LayerNorm",
         [](const Ints& shape, bool affine) { return weight_and_bias(nn::LayerNorm(shape, 1e-5, affine)); });
  define(module, "RMSNorm", [](int64_t size, bool affine) { return nn::RMSNorm(size, 1e-6, affine).weight; });
  define(module, "Embedding", [](int64_t rows, int64_t size) { return nn::Embedding(rows, size).weight; });
  define(module, "LSTMCell", new_lstm_cell);
  define(module, "same_padding", [](const Ints& kernel_size, const Ints& dilation) {
    return nn::same_padding(kernel_size, dilation).values();
  });

  define(module, "batch_norm", batch_norm);
  define(module, "group_norm", group_norm);
  define(module, "layer_norm", layer_norm<nn::LayerNorm>);
  define(module, "layer_norm_2d", layer_norm<nn::LayerNorm2d>);
  define(module, "rms_norm", rms_norm);
  define(module, "embedding", embedding);
  define(module, "lstm_cell", lstm_cell);
  define(module, "load_state", nn::load_state, Gil::kRelease);
}

}  // namespace gradine::bindings
