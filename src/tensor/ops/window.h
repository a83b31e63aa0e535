// The geometry that convolutions and pools share: a kernel that slides over a tensor's last axes.
#pragma once

#include <string_view>
#include <vector>

#include "gradine/tensor.h"

namespace gradine::internal::ops {

/// Each vector has an entry for each spatial axis.
struct Window {
  /// Checks the arguments, and spells them out for each axis of `kernel`.
  Window(std::string_view op, std::vector<int64_t> kernel, const Ints& stride, const Ints& dilation,
         const Ints& padding);

  int rank() const { return static_cast<int>(kernel.size()); }
  /// How far the dilated kernel reaches.
  int64_t extent(int axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  Tensor pad(const Tensor& x, Scalar fill = 0) const;
  /// Pads (..., i1, i2) and turns it into (..., o1, o2, k1, k2).
  Tensor slide(const Tensor& x, Scalar fill = 0) const;

  std::string_view op;
  std::vector<int64_t> kernel;
  std::vector<int64_t> stride;
  std::vector<int64_t> dilation;
  std::vector<int64_t> before;
  std::vector<int64_t> after;
};

}  // namespace gradine::internal::ops
