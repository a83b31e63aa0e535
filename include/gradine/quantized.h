// Weights in GGUF's quantised blocks, and a matrix that multiplies fast without expanding them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gradine/tensor.h"

namespace gradine {

namespace internal {
struct PackedParts;
}

enum class Quantization : uint8_t { kQ4_0, kQ4_1, kQ5_0, kQ5_1, kQ8_0, kQ4_K, kQ5_K, kQ6_K };

struct BlockSize {
  int64_t elements;
  int64_t bytes;
};

/// Such as "Q4_K".
std::string_view name(Quantization type);
BlockSize block_size(Quantization type);

/// `blocks` is uint8 of shape (..., blocks, bytes of a block). Gives float32 of shape (..., elements).
Tensor dequantize(const Tensor& blocks, Quantization type);

/// How a PackedMatrix lies on several devices: one axis is cut into equal runs, which are dealt out as Tensor::shard
/// deals out an axis. With no devices, the matrix stays where its weights are.
struct MatrixSplit {
  std::vector<std::string> devices;
  /// Along 0, the outputs, a product is split in the same runs; if they cannot be equal, it is gathered. Along 1, the
  /// inputs, a run must be whole blocks, and a product is a partial sum.
  int axis = 0;
  int64_t runs = 1;
};

/// The weights of a linear layer that is not trained, (outputs, inputs), laid out so that one row of inputs or many are
/// multiplied at full speed. They keep their size, and are decoded in the kernel that multiplies. Sums are
/// float32. Against quantised weights, a single row of inputs is first rounded to 16 bits, unless INT_DOT is 0.
class PackedMatrix {
 public:
  /// Of any float dtype.
  explicit PackedMatrix(const Tensor& weights, const MatrixSplit& split = {});
  /// `blocks` is (outputs, blocks, bytes of a block).
  PackedMatrix(const Tensor& blocks, Quantization type, const MatrixSplit& split = {});

  int64_t outputs() const { return outputs_; }
  int64_t inputs() const { return inputs_; }
  std::optional<Quantization> type() const { return type_; }

  /// (..., inputs) to float32 (..., outputs). A gradient flows to `x`.
  Tensor operator()(const Tensor& x) const;
  /// The rows at `indices`, as an embedding gives them. If the outputs are split, they are a partial sum.
  Tensor rows(const Tensor& indices) const;

 private:
  friend struct internal::PackedParts;

  std::vector<Tensor> parts_;
  int64_t outputs_ = 0;
  int64_t inputs_ = 0;
  int64_t output_runs_ = 1;
  std::optional<Quantization> type_;
};

}  // namespace gradine
