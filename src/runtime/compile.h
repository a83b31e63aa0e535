// From kernels to programs, each compiled once.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernel/schedule.h"
#include "runtime/device.h"

namespace gradine::internal {

struct CompiledKernel {
  struct Launch {
    std::unique_ptr<Program> program;
    std::string name;
    std::string schedule;
    Cost cost;
  };

  std::vector<Launch> launches;
  /// The sizes in bytes of buffers that the launches need between them. They are numbered after the kernel's own.
  std::vector<int64_t> temporaries;
};

/// A kernel whose buffers and arguments are numbered from zero in the order of use, and whose buffers are only the
/// parts that it touches. So the same work on different slices is the same kernel.
struct LocalKernel {
  explicit LocalKernel(const Kernel& original);

  Kernel kernel;
  std::vector<int> buffers;      // their original ids
  std::vector<int64_t> offsets;  // in bytes
  std::vector<int> arguments;
};

/// Compiles those that are not in the cache, in parallel.
std::vector<std::shared_ptr<const CompiledKernel>> compile_all(const std::vector<LocalKernel>& kernels,
                                                               const Device& device);

/// Compiles `kernel`, which needs nothing that the device lacks, as `schedule` says.
CompiledKernel compile(const Kernel& kernel, const Schedule& schedule, const Device& device, const Target& target);

}  // namespace gradine::internal
