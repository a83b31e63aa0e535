// Files as tensors, on the device "DISK:path". They are memory-mapped, so only what is used is ever read.
//
// Such a tensor goes into arithmetic as it is, and the result is on the device of the other operands, or else on the
// default one. Its views stay on the disk, and so does a `bitcast` of consecutive elements.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "gradine/error.h"
#include "gradine/tensor.h"

namespace gradine {

/// A file's bytes, as uint8. A write to the tensor moves it to memory and leaves the file alone. The file may be
/// deleted or replaced while it is in use, but must not be changed in place.
Tensor map_file(const std::string& path);

struct Bytes {
  std::span<const std::byte> data;
  std::shared_ptr<const void> keeper;  ///< the memory lasts as long as this does
};

/// Computes `tensor` and gives its row-major bytes, with no copy if they already lie so, as in a file, where they need
/// not be aligned. Later writes to the tensor do not show in them, unless its memory is shared.
Bytes bytes_of(const Tensor& tensor);

}  // namespace gradine
