#include "models/layout.h"

#include "gradine/device.h"

namespace gradine::internal {

std::map<std::string, Tensor> select_tensors(std::string_view model, const Layout& layout, const nn::State& given) {
  std::map<std::string, Tensor> left(given.begin(), given.end()), selected;
  for (const auto& [name, shape] : layout) {
    auto entry = left.extract(name);
    if (!entry) fail<ValueError>("{}: there is no tensor '{}'", model, name);
    if (const Shape& found = entry.mapped().shape(); found != shape)
      fail<ValueError>("{}: '{}' must have the shape {}, not {}", model, name, to_string(shape), to_string(found));
    selected.insert(std::move(entry));
  }
  return selected;
}

Tensor take_float(Weights& weights, const std::string& name, const Shape& shape) {
  return weights.take(name, shape).to(default_device()).cast(DType::kFloat32).contiguous().realize();
}

int64_t checked_size(std::string_view setting, int64_t value, int64_t most) {
  if (value < 1 || value > most) fail<ValueError>("{} must be from 1 to {}, not {}", setting, most, value);
  return value;
}

void check_pixels(std::string_view model, const Tensor& pixels, int64_t channels) {
  if (pixels.ndim() != 4 || pixels.size(1) != channels) {
    fail<ValueError>("{}: needs images of the shape (batch, {}, height, width), not {}", model, channels,
                     to_string(pixels.shape()));
  }
  if (!pixels.is_floating_point())
    fail<TypeError>("{}: needs normalised floats, as ImageProcessor gives, not {}", model, name(pixels.dtype()));
}

}  // namespace gradine::internal
