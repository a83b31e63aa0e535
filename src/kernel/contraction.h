// Contractions: sums of products in which each factor is reused along some axis. Matmuls, convolutions and the
// gradients of both are found by this index pattern, however they were spelled.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kernel/schedule.h"

namespace gradine::internal {

struct Contraction {
  Nodes factors;
  /// For each factor, the parallel axes that only it varies along.
  std::array<std::vector<int>, 2> own;
  /// The other parallel axes.
  std::vector<int> batch;
};

std::optional<Contraction> find_contraction(const Kernel& kernel);

/// A register tile, cache blocks, staged operands and threads.
Schedule schedule_contraction(const Kernel& kernel, const Contraction& contraction, const Target& target);

}  // namespace gradine::internal
