// The sorting primitive.
#pragma once

#include "gradine/tensor.h"

namespace gradine::internal::primitive {

/// The int64 positions that put `keys`, unsigned integers of any width, in ascending order along `axis`. It is stable.
Tensor argsort(const Tensor& keys, int axis);

}  // namespace gradine::internal::primitive
