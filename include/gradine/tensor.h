// The tensor: a lazy array with autograd. Copies of a Tensor are handles to the same tensor; clone() makes another.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gradine/dtype.h"
#include "gradine/shape.h"

namespace gradine {
namespace internal {
class Cell;
}

class Tensor {
 public:
  explicit Tensor(std::shared_ptr<internal::Cell> cell) : cell_(std::move(cell)) {}

  /// Copies row-major data. An empty `device` means the default one.
  static Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                           const std::string& device = {});

  const Shape& shape() const;
  DType dtype() const;
  std::string device() const;
  /// Whether the two are handles to the same tensor.
  bool is(const Tensor& other) const { return cell_ == other.cell_; }

  // Computing and reading.

  /// Computes the value now. This changes no result.
  Tensor realize() const;
  /// Computes the value and copies it out, row-major. `bytes` must have exactly its size.
  void read(std::span<std::byte> bytes) const;
  /// The same value, stored in memory instead of being fused into its consumers.
  Tensor contiguous() const;
  /// An equal tensor that shares nothing writable with this one. Gradients flow through it.
  Tensor clone() const;
  /// A copy on another device, or this tensor if it is there already.
  Tensor to(const std::string& device) const;

  // Writing. Expressions built earlier keep the old value; views and their base see the new one.

  /// `value` is broadcast to this tensor's shape and must have its dtype.
  Tensor assign(const Tensor& value) const;
  /// Makes this tensor hold `value`, of the same shape but any dtype or device. A view stops being one.
  Tensor replace(const Tensor& value) const;

  // Gradients.

  bool requires_grad() const;
  Tensor requires_grad_(bool required = true) const;
  /// Whether an optimiser that is given this tensor updates it. True unless switched off.
  bool is_param() const;
  Tensor is_param_(bool is_param = true) const;
  std::optional<Tensor> grad() const;
  void set_grad(const std::optional<Tensor>& grad) const;
  /// The same value, through which no gradient flows.
  Tensor detach() const;
  /// Adds this scalar's gradient to `grad` of each tensor that it depends on and that requires one or belongs to an
  /// optimiser. Where the graph has no such tensor, every float tensor in it that is still held gets one.
  Tensor backward(const std::optional<Tensor>& gradient = std::nullopt) const;
  /// The gradients with respect to `targets`, which can be differentiated again.
  std::vector<Tensor> gradient(const std::vector<Tensor>& targets,
                               const std::optional<Tensor>& gradient = std::nullopt) const;

  const std::shared_ptr<internal::Cell>& cell() const { return cell_; }

 private:
  std::shared_ptr<internal::Cell> cell_;
};

/// Computes several tensors together, so that they share work.
void realize(const std::vector<Tensor>& tensors);

/// Marks `parameter` as an optimiser's: `backward` gives it a gradient, and while training, what is computed from it
/// keeps its history when it is read or realised.
void mark_optimized(const Tensor& parameter);

}  // namespace gradine
