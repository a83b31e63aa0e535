// A kernel: what to compute, over index ranges, with nothing yet said of how.
//
//   for each point of the parallel and ordered axes:
//     accumulator[i] = reductions[i].value, combined over the reduce axes
//     do all the stores, which may read the accumulators
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/node.h"
#include "kernel/target.h"

namespace gradine::internal {

enum class Role : uint8_t {
  kParallel,  // its points touch different outputs
  kReduce,
  kOrdered,  // its points may read and write what earlier ones wrote
};

struct Axis {
  Node counter;  // a kRange up to the largest size
  Node size;     // a constant, or an index over arguments
  Role role = Role::kParallel;

  int64_t extent() const { return extent_of(counter); }
  bool is_symbolic() const { return !size.is(Op::kConst); }
};

struct Reduction {
  Op combine;
  Node value;
};

struct Kernel {
  std::vector<Axis> axes;
  std::vector<Reduction> reductions;
  /// Where this is false, the reductions' terms add nothing and may be skipped.
  Node gate = boolean(true);
  Nodes stores;

  /// Adds an axis whose counter's id is its position, and gives the counter.
  Node add_axis(const Node& size, Role role);
  /// The positions of the axes with `role`.
  std::vector<int> axes_with(Role role) const;
  int64_t points(Role role) const;

  /// Every expression but the axes' counters.
  Nodes roots() const;
  Kernel mapped(const std::function<Node(const Node&)>& map) const;
};

Node accumulator(int id, DType dtype);

/// A kernel's buffers are flat, but for those that it reads as images: (rows, 4 * pixels of a row), with one index.
inline bool is_image(const Node& buffer) { return buffer.shape().size() == 2; }
inline int64_t elements(const Node& buffer) {
  return buffer.shape()[0].value() * (is_image(buffer) ? buffer.shape()[1].value() : 1);
}
inline int64_t size_in_bytes(const Node& buffer) { return elements(buffer) * itemsize(buffer.dtype()); }

inline int id_of(const Node& buffer) { return buffer.as<Storage>().id; }
inline bool is_steady(const Node& buffer) { return buffer.as<Storage>().steady; }
inline bool is_global(const Node& buffer) { return buffer.as<Storage>().space == Space::kGlobal; }

/// How many elements of the kernel's data fit in one of the target's vectors.
int vector_lanes(const Kernel& kernel, const Target& target);

// These number the axes afresh.
Kernel without_unit_axes(const Kernel& kernel);
/// Splits the axes that indices divide, and drops those of size one.
Kernel split_axes(const Kernel& kernel);
/// Splits axes, and then joins those that are always used together.
Kernel tidy_axes(const Kernel& kernel);
Kernel with_axis_order(const Kernel& kernel, const std::vector<int>& order);

struct Cost {
  int64_t flops = 0;
  int64_t bytes = 0;
  int64_t instructions = 0;  // on scalars
};
Cost estimate_cost(const Kernel& kernel);
/// Of global memory, counting each element once.
int64_t bytes_touched(std::span<const Kernel> kernels);

/// A short name, such as "reduce_64x10_128".
std::string describe(const Kernel& kernel);
/// Equal kernels have equal text.
std::string to_text(const Kernel& kernel);
void verify(const Kernel& kernel);

}  // namespace gradine::internal
