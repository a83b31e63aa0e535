// Makes a pipeline of kernels that pass rows to each other.
#pragma once

#include <optional>

#include "fusion/fuse.h"
#include "ir/walk.h"

namespace gradine::internal {

/// A kernel, and the positions of its axes that count the rows.
struct RowKernel {
  Kernel kernel;
  std::vector<int> row_axes;
};

/// Where the rows are in a buffer: each row axis is one digit of the index.
struct RowDigit {
  int64_t stride;
  Node size;
  bool operator==(const RowDigit&) const = default;
};
using RowDigits = std::vector<RowDigit>;

/// How a load or store of `stage` finds its row; nothing if it may stray into another.
std::optional<RowDigits> row_digits(const Node& access, const RowKernel& stage);

/// The axes of `kernel` that these digits of `access` are; nothing if they are not axes.
std::optional<std::vector<int>> row_axes(const Node& access, const Kernel& kernel, const RowDigits& digits);

/// Cuts the last row axis into `parts` equal ones, which threads can share although a stage reduces over it. Such a
/// stage then leaves a result for each part, in a new buffer. Gives the kernels that combine those.
std::vector<Kernel> cut_rows(std::vector<RowKernel>& stages, int64_t parts, FusedGraph& graph);

/// All accesses to a buffer that one of `stages` writes have the same digits. Those in `internal` become scratch.
Pipeline link(const std::vector<RowKernel>& stages, const NodeSet& internal);

}  // namespace gradine::internal
