// The Python object that holds a tensor. A tensor has at most one at a time, so `is` means in Python what it does in
// C++.
#pragma once

#include <nanobind/nanobind.h>

#include "gradine/tensor.h"

namespace gradine::bindings {

namespace nb = nanobind;

/// The tensor in `object`, or null if it is not a Tensor.
const Tensor* held_tensor(nb::handle object);
nb::object to_python(const Tensor& tensor);
/// The class `gradine.Tensor`.
nb::handle tensor_class();

}  // namespace gradine::bindings
