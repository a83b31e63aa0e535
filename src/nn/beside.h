// Bringing a value to where another tensor is used.
#pragma once

#include "gradine/tensor.h"

namespace gradine::internal {

/// `value` on the device that computes with `other`. For a tensor in a file, that is the default one.
inline Tensor moved_beside(const Tensor& other, const Tensor& value) { return value.to(other.empty_like().device()); }

}  // namespace gradine::internal
