// Which stored tensors are computed by the same kernel.
#pragma once

#include <vector>

#include "ir/walk.h"

namespace gradine::internal {

/// Tensors with the same elements in the same order, up to a reshape. They read each other only element for element,
/// and all reductions among them run over the same axes of the same shape.
struct Group {
  Nodes members;  // operands first
  Nodes reads;    // the stored tensors outside the group that it uses
};

/// The groups, each after those that it reads.
std::vector<Group> form_groups(const Nodes& order, const NodeSet& stored);

}  // namespace gradine::internal
