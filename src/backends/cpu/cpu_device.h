// CPU:LLVM: kernels as LLVM IR, compiled on a miss in the disk cache, loaded by our own loader and run on the pool.
#pragma once

#include "backends/cpu/host.h"
#include "runtime/device.h"

namespace gradine::internal {

/// The options are none, the renderer "LLVM", or that and an architecture that this processor can run.
std::unique_ptr<Device> open_cpu(std::span<const std::string> options);

Target cpu_target(const HostCpu& cpu, int threads);

}  // namespace gradine::internal
