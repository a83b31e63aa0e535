// The group of workers for which a nest is being written, and what its workers do together.
#pragma once

#include "kernel/loop_nest.h"
#include "kernel/lower.h"
#include "kernel/schedule.h"

namespace gradine::internal {

struct Group {
  Node worker;  // a kRange
  NestNames& names;

  int64_t size() const { return extent_of(worker); }
};

inline Statement barrier() { return {Statement::Kind::kBarrier}; }

/// `stores` at every point of `lanes`.
inline Statement assign_over(Nodes lanes, Nodes stores) {
  return {.kind = Statement::Kind::kAssign, .stores = std::move(stores), .unrolled = std::move(lanes)};
}

/// The part of an operand that some loops read, in shared memory.
class SharedTile {
 public:
  /// Of the loops from `level` on. Its elements are consecutive along `last_axis`, or else in the loops' order.
  SharedTile(const Kernel& kernel, const Schedule& schedule, size_t level, Node value, std::optional<int> last_axis);

  const Node& value() const { return value_; }
  int64_t elements() const { return elements_; }
  /// Of the element that is `offsets` from the tile's origin, by axis.
  Node index(const Nodes& offsets) const;
  /// The workers share the copying, with neighbours reading neighbours. What lies past an axis's end becomes zero.
  Block fill(const Node& into, const Nodes& origin, const Group& group) const;

 private:
  struct Side {
    int axis;
    int64_t span;
    int64_t pitch = 1;
  };

  const Kernel& kernel_;
  Node value_;
  std::vector<Side> sides_;  // outermost first
  int64_t elements_ = 1;
};

/// The workers whose positions differ only in one digit.
struct WorkerDigit {
  int64_t stride;
  int64_t extent;  // a power of two
};

/// One register for each reduction and each point of a tile.
struct TileRegisters {
  Nodes buffers;
  Nodes lanes;
  Node index;
};

/// Combines the registers of the workers along `digits`. Those whose digits are all zero get the results. With
/// `repeats`, it may be run again.
Block combine_workers(const Kernel& kernel, const TileRegisters& registers, const std::vector<WorkerDigit>& digits,
                      const Group& group, int subgroup, bool repeats);

}  // namespace gradine::internal
