// What the tensor's own functions do for the device DISK.
#pragma once

#include <optional>

#include "gradine/tensor.h"

namespace gradine::internal {

/// A tensor over the start of a file, whose writes land in the file.
Tensor open_on_disk(const std::string& path, const Shape& shape, DType dtype);
/// Writes `x` at the start of a file, and gives the tensor over that.
Tensor copy_to_disk(const Tensor& x, const std::string& path);
/// The same part of the file as another dtype, if `x` is consecutive elements of one.
std::optional<Tensor> reinterpret_on_disk(const Tensor& x, const Shape& shape, DType dtype);

}  // namespace gradine::internal
