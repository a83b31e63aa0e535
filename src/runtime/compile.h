// From kernels to programs, each compiled once.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/tiling.h"
#include "runtime/device.h"

namespace gradine::internal {

struct CompiledKernel {
  /// What a launch makes that only packs a steady operand.
  struct Packing {
    std::string recipe;  // equal for launches that make the same of the same sources
    std::vector<int> sources;
    int target;
  };

  struct Launch {
    std::unique_ptr<Program> program;
    std::string name;
    std::string schedule;
    Cost cost;
    std::optional<Packing> hoisted = {};  // such launches come first
  };

  std::vector<Launch> launches;
  size_t main = 0;  // those before it pack operands, and those after it combine partial results
  /// The buffers that the launches need between them. They are numbered after the kernel's own.
  Nodes temporaries;
};

/// A kernel whose buffers and arguments are numbered from zero in the order of use, and whose buffers are only the
/// parts that it touches. So the same work on different slices is the same kernel.
struct LocalKernel {
  explicit LocalKernel(const Pipeline& original);

  Pipeline pipeline;
  std::vector<int> buffers;      // their original ids
  std::vector<int64_t> offsets;  // in bytes
  std::vector<int> arguments;
};

/// Compiles those that are not in the cache, in parallel.
std::vector<std::shared_ptr<const CompiledKernel>> compile_all(const std::vector<LocalKernel>& kernels,
                                                               const Device& device);

/// Compiles `kernel`, which needs nothing that the device lacks, as `schedule` says.
CompiledKernel compile(const Kernel& kernel, const Schedule& schedule, const Device& device, const Target& target);
CompiledKernel compile(const Pipeline& pipeline, const Tiling& tiling, const std::vector<Schedule>& schedules,
                       const Device& device, const Target& target);

}  // namespace gradine::internal
