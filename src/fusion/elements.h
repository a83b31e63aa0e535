// Turns tensors into scalar expressions: the element at given indices, down to loads from stored tensors.
#pragma once

#include <map>
#include <optional>

#include "fusion/index_map.h"
#include "ir/walk.h"
#include "kernel/kernel.h"

namespace gradine::internal {

/// Where a stored tensor is.
struct Home {
  Node buffer;
  Layout layout;
};

class ElementBuilder {
 public:
  /// A sum that is not stored adds its axes to `kernel`, whose own sum then covers them.
  ElementBuilder(const NodeMap<Home>& homes, Kernel& kernel) : homes_(homes), kernel_(kernel) {}

  Node element(const Node& tensor, const Nodes& indices);
  /// The element of a tensor that is only ever read at one place.
  void fix(const Node& tensor, const Node& element) { fixed_[tensor] = element; }

  /// The indices in a reduction's operand: `indices`, with new axes of the kernel for those that it reduces.
  Nodes term_indices(const Node& reduction, Nodes indices);

  /// A loaded index as one that is known to be in range.
  static Node clamped(const Node& index, const Dim& size);

 private:
  /// Indices, and last the condition under which their element is used. Equal ones have equal numbers.
  using Place = size_t;
  struct Request {
    Node tensor;
    Place place;
  };

  Place place_of(Nodes indices, const Node& used);
  /// The element if it is ready. Otherwise it is requested.
  Node need(const Node& tensor, Place place);
  std::optional<Nodes> need_all(std::span<const Node> tensors, Place place);
  /// No node while something that it needs is not ready.
  Node attempt(const Node& tensor, Place place);
  Node read(const Home& home, const Shape& shape, const Nodes& indices, const Node& used) const;

  const NodeMap<Home>& homes_;
  Kernel& kernel_;
  NodeMap<Node> fixed_;
  NodeMap<Place> inner_sums_;
  std::vector<Nodes> places_;
  std::map<std::vector<const void*>, Place> place_numbers_;
  std::vector<NodeMap<Node>> ready_;  // by place
  std::vector<Request> requests_;
};

}  // namespace gradine::internal
