// What remains of a history that was dropped: which tensors it led to. With it, a gradient that was cut off is an error
// and never a silently wrong number.
#pragma once

#include <memory>
#include <vector>

#include "tensor/cell.h"

namespace gradine::internal {

struct Lineage {
  struct Source {
    std::weak_ptr<Cell> cell;
    uint64_t written_at;
  };

  std::vector<Source> sources;
  /// When there were too many to list, the oldest were dropped: any value set before this time may be one.
  uint64_t unlisted_before = 0;

  /// The sources that are still held and still have that value.
  std::vector<std::shared_ptr<Cell>> living() const;
};

/// Whether `node` has a history that realising it will keep. The caller holds the graph's lock.
bool keeps_history(const Node& node);

/// The lineage of values computed from `nodes`, or null if it is empty. The caller holds the graph's lock.
std::shared_ptr<const Lineage> lineage_from(std::span<const Node> nodes);

/// Turns realised nodes, listed operands first, into plain buffers with a lineage. The caller holds the graph's lock.
void drop_histories(std::span<const Node> nodes);

}  // namespace gradine::internal
