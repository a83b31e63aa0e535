// Graphs as text, one node a line, and back.
//
//   %0 = range int64 () {0 0 9}
//   %1 = const int64 () {3}
//   %2 = mod int64 () %0 %1
//   roots %2
//
// A line has the op, the dtype, the shape, the operands and, in braces, the payload.
#pragma once

#include <string>
#include <string_view>

#include "ir/node.h"

namespace gradine::internal {

std::string to_text(std::span<const Node> roots);
/// The roots, interned. Malformed text throws a ValueError that names the line, counting from `first_line`.
Nodes parse_text(std::string_view text, int first_line = 1);

}  // namespace gradine::internal
