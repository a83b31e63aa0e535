// The names and shapes of a model's tensors, and checks of the configuration that they come from.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "gradine/state.h"
#include "models/pretrained.h"
#include "support/fail.h"

namespace gradine::internal {

using Layout = std::vector<std::pair<std::string, Shape>>;

/// Picks out the tensors of `layout`, which must all be there and have its shapes. Errors begin with `model`.
std::map<std::string, Tensor> select_tensors(std::string_view model, const Layout& layout, const nn::State& given);

/// A weight in memory on the default device, as float32.
Tensor take_float(Weights& weights, const std::string& name, const Shape& shape);

/// `value`, unless it is outside 1 to `most`. The bound keeps a wrong number from taking all time or memory.
int64_t checked_size(std::string_view setting, int64_t value, int64_t most = int64_t{1} << 24);

/// What `read` gives. Its errors are made to begin with the model and the file.
template <class Read>
auto reading(const std::string& model, std::string_view file, const Read& read) {
  try {
    return read();
  } catch (const ValueError& error) {
    fail<ValueError>("{}: {}: {}", model, file, error.what());
  }
}

/// Refuses anything but floats of the shape (batch, channels, height, width).
void check_pixels(std::string_view model, const Tensor& pixels, int64_t channels);

}  // namespace gradine::internal
