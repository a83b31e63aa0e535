// Between a Tensor and the cell that it is a handle to, which the public header keeps private.
#pragma once

#include <memory>

#include "gradine/tensor.h"

namespace gradine::internal {

struct Handle {
  static const std::shared_ptr<Cell>& cell(const Tensor& tensor) { return tensor.cell_; }
  static Tensor to(std::shared_ptr<Cell> cell) { return Tensor(std::move(cell)); }
};

inline const std::shared_ptr<Cell>& cell_of(const Tensor& tensor) { return Handle::cell(tensor); }

/// Marks `parameter` as an optimiser's: `backward` gives it a gradient, and while training, what is computed from it
/// keeps its history when it is read or realised.
void mark_optimized(const Tensor& parameter);

}  // namespace gradine::internal
