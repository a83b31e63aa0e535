// INTERP: runs the loop nest itself, checking every access. Other back ends are compared with it.
#pragma once

#include "runtime/device.h"

namespace gradine::internal {

std::unique_ptr<Device> open_interpreter(std::span<const std::string> options);

}  // namespace gradine::internal
