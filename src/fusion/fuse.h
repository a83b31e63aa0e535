// From a tensor graph to kernels over numbered buffers.
#pragma once

#include <optional>
#include <vector>

#include "kernel/kernel.h"

namespace gradine::internal {

struct FusedKernel {
  Kernel kernel;
  /// For a scatter: the buffer whose contents its output must hold before it runs.
  std::optional<int> base = {};
  /// For an index check: two int64 that start as zero, and get a bad index and one more than the size that it missed.
  std::optional<int> fault = {};
};

struct FusedGraph {
  /// Each is written by one kernel, except for the inputs, which come first. A buffer's id is its position.
  Nodes buffers;
  /// Each comes after those that it reads.
  std::vector<FusedKernel> kernels;
  /// Row-major. Equal outputs share a buffer, and it may be an input.
  std::vector<int> outputs;
};

/// `inputs` are the graph's kBuffer nodes, numbered by position. No tensor in the graph is empty.
FusedGraph fuse(const Nodes& inputs, const Nodes& outputs);

}  // namespace gradine::internal
