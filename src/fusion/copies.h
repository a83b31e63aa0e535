// Reads that go past a copy, such as a padded image, to what it was copied from.
#pragma once

#include "fusion/fuse.h"
#include "ir/walk.h"

namespace gradine::internal {

class Copies {
 public:
  explicit Copies(const FusedGraph& graph);

  /// `read` as a masked load from the copy's source; `read` itself if it is not of a copy, or would have to divide.
  Node bypass(const Node& read) const;

 private:
  NodeMap<Kernel> kernels_;  // by the buffer that they write
};

/// Reads the original in place of a copy that has come to lie in the same order.
void skip_exact_copies(FusedGraph& graph);

/// Pooling and depthwise convolutions mask their taps instead of padding the image, where that is cheaper.
void read_windows_in_place(FusedGraph& graph, const Target& target);

/// Drops the kernels whose results nothing reads any more.
void remove_unused(FusedGraph& graph);

}  // namespace gradine::internal
