// Memory that a tensor shares with the rest of the program, on purpose and without a copy.
//
// The tensor sees outside writes, and its own writes land there at once. An expression that has not been realised yet
// may or may not see an outside write.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gradine/tensor.h"

namespace gradine {

struct SharedMemory {
  void* data;                    ///< the first element
  std::vector<int64_t> strides;  ///< in elements
  std::shared_ptr<void> keeper;  ///< the memory lasts as long as this does
};

/// Computes `tensor` and exposes its memory. A view that no strides describe, such as a padded one, is an error.
SharedMemory share(const Tensor& tensor);

/// A tensor over row-major memory, which must last as long as `keeper` is held, or without one as the tensor and every
/// expression over it do. Bools must be 0 or 1.
Tensor from_blob(void* data, const Shape& shape, DType dtype, std::shared_ptr<void> keeper = nullptr,
                 const std::string& device = {});

}  // namespace gradine
