#include "tensor/lineage.h"

#include <algorithm>

#include "ir/walk.h"
#include "tensor/derivatives.h"

namespace gradine::internal {
namespace {

constexpr size_t kMostSources = 1024;

}  // namespace

std::vector<std::shared_ptr<Cell>> Lineage::living() const {
  std::vector<std::shared_ptr<Cell>> cells;
  for (const auto& [weak, written_at] : sources) {
    if (auto cell = weak.lock(); cell && cell->written_at() == written_at) cells.push_back(std::move(cell));
  }
  return cells;
}

bool keeps_history(const Node& node) {
  const auto is_tracked = [](const Node& each) { return each.lazy().tracked.load(); };
  return is_tracked(node) && !node.is(Op::kDetach) && std::ranges::any_of(node.operands(), is_tracked);
}

std::shared_ptr<const Lineage> lineage_from(std::span<const Node> nodes) {
  Lineage lineage;
  std::vector<std::shared_ptr<Cell>> cells;
  for (const Node& node : topological_order(nodes, differentiable_operands)) {
    if (!is_float(node.dtype())) continue;
    if (auto owner = node.lazy().owner.lock()) cells.push_back(std::move(owner));
    if (const auto& earlier = node.lazy().lineage) {
      std::ranges::move(earlier->living(), std::back_inserter(cells));
      lineage.unlisted_before = std::max(lineage.unlisted_before, earlier->unlisted_before);
    }
  }
  std::ranges::sort(cells, std::greater(), [](const auto& cell) { return std::pair(cell->written_at(), cell.get()); });
  cells.erase(std::unique(cells.begin(), cells.end()), cells.end());
  for (const auto& cell : cells) {
    if (lineage.sources.size() < kMostSources) {
      lineage.sources.push_back({cell, cell->written_at()});
    } else {
      lineage.unlisted_before = std::max(lineage.unlisted_before, cell->written_at() + 1);
    }
  }
  return cells.empty() && lineage.unlisted_before == 0 ? nullptr : std::make_shared<const Lineage>(std::move(lineage));
}

void drop_histories(std::span<const Node> nodes) {
  for (const Node& node : nodes) {
    if (node.is(Op::kBuffer)) continue;
    node.lazy().lineage = lineage_from(differentiable_operands(node));
    node.drop_history();
  }
}

}  // namespace gradine::internal
