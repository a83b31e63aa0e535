// The one list of back ends.
#include <array>

#include "backends/cpu/cpu_device.h"
#include "backends/interp/interpreter.h"
#include "runtime/device.h"

namespace gradine::internal {

std::span<const Backend> backends() {
  static constexpr std::array kBackends{
      Backend{"CPU", open_cpu},
      Backend{"INTERP", open_interpreter},
      Backend{"PYTHON", open_interpreter},
  };
  return kBackends;
}

}  // namespace gradine::internal
