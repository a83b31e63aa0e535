// The layers that hold a weight matrix or a kernel.
#include <cmath>

#include "gradine/nn.h"
#include "support/fail.h"

namespace gradine::nn {
namespace {

using internal::fail;

Tensor initial(const Shape& shape, const Dim& fan_in) {
  const double bound = fan_in.value() > 0 ? 1 / std::sqrt(static_cast<double>(fan_in.value())) : 0;
  return Tensor::uniform(shape, -bound, bound);
}

Weighted weighted(const Shape& shape, const Dim& fan_in, const Dim& outputs, bool bias) {
  return {initial(shape, fan_in), bias ? std::optional(initial({outputs}, fan_in)) : std::nullopt};
}

std::vector<int64_t> spatial(const Ints& values, size_t rank) {
  return values.is_single() ? std::vector<int64_t>(rank, values.values()[0]) : values.values();
}

Weighted convolution(int64_t inputs, int64_t outputs, const Ints& kernel_size, int64_t groups, bool bias,
                     bool transposed) {
  if (groups < 1 || inputs % groups != 0 || outputs % groups != 0) {
    fail<ValueError>("convolution: cannot split {} input and {} output channels into {} groups", inputs, outputs,
                     groups);
  }
  const std::vector<int64_t> kernel = spatial(kernel_size, 2);
  Shape shape = transposed ? Shape{inputs, outputs / groups} : Shape{outputs, inputs / groups};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  return weighted(shape, numel(Shape(shape.begin() + 1, shape.end())), outputs, bias);
}

}  // namespace

State Weighted::state() const { return collect({{"weight", weight}, {"bias", bias}}); }

Linear::Linear(int64_t in_features, int64_t out_features, bool bias)
    : Weighted(weighted({out_features, in_features}, in_features, out_features, bias)) {}

Tensor Linear::operator()(const Tensor& x) const { return x.linear(weight.transpose(), bias); }

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, const Ints& kernel_size, ConvOptions options, bool bias)
    : Weighted(convolution(in_channels, out_channels, kernel_size, options.groups, bias, false)),
      options(std::move(options)) {}

Tensor Conv2d::operator()(const Tensor& x) const { return x.conv2d(weight, bias, options); }

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, const Ints& kernel_size,
                                 ConvOptions options, bool bias)
    : Weighted(convolution(in_channels, out_channels, kernel_size, options.groups, bias, true)),
      options(std::move(options)) {}

Tensor ConvTranspose2d::operator()(const Tensor& x) const { return x.conv_transpose2d(weight, bias, options); }

Ints same_padding(const Ints& kernel_size, const Ints& dilation) {
  const std::vector<int64_t> kernel = spatial(kernel_size, 2);
  const std::vector<int64_t> spacing = spatial(dilation, kernel.size());
  if (spacing.size() != kernel.size()) {
    fail<ValueError>("same_padding: the kernel has {} axes, but the dilation {}", kernel.size(), spacing.size());
  }
  std::vector<int64_t> padding;
  for (size_t axis = kernel.size(); axis-- > 0;) {
    const int64_t total = (kernel[axis] - 1) * spacing[axis];
    padding.insert(padding.end(), {total / 2, total - total / 2});
  }
  return padding;
}

Embedding::Embedding(int64_t vocab_size, int64_t embed_size)
    : weight(Tensor::glorot_uniform({vocab_size, embed_size})) {}

Tensor Embedding::operator()(const Tensor& indices) const {
  if (!is_int(indices.dtype()))
    fail<TypeError>("Embedding: the indices must be integers, not {}", name(indices.dtype()));
  return weight[indices];
}

State Embedding::state() const { return {{"weight", weight}}; }

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, bool bias)
    : weight_ih(initial({4 * hidden_size, input_size}, hidden_size)),
      weight_hh(initial({4 * hidden_size, hidden_size}, hidden_size)) {
  if (!bias) return;
  bias_ih = Tensor::zeros({4 * hidden_size});
  bias_hh = Tensor::zeros({4 * hidden_size});
}

LSTMCell::Memory LSTMCell::operator()(const Tensor& x, const std::optional<Memory>& memory) const {
  const Tensor from_input = x.linear(weight_ih.transpose(), bias_ih);
  const auto blank = [&] {
    const Tensor zeros = from_input.chunk(4, -1)[0].zeros_like();
    return Memory(zeros, zeros);
  };
  const auto [hidden, cell] = memory ? *memory : blank();
  // In PyTorch's order: input, forget, candidate, output.
  const std::vector<Tensor> gates = (from_input + hidden.linear(weight_hh.transpose(), bias_hh)).chunk(4, -1);
  const Tensor next_cell = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * next_cell.tanh(), next_cell};
}

State LSTMCell::state() const {
  return collect({{"weight_ih", weight_ih}, {"weight_hh", weight_hh}, {"bias_ih", bias_ih}, {"bias_hh", bias_hh}});
}

}  // namespace gradine::nn
