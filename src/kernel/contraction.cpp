#include "kernel/contraction.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/walk.h"
#include "kernel/access.h"
#include "kernel/blocking.h"
#include "kernel/staging.h"
#include "support/arithmetic.h"
#include "symbolic/index.h"

namespace gradine::internal {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kWideBlock = 128;
constexpr int64_t kSweptRows = 12;

/// A register tile. One factor, A, is broadcast an element at a time for each row; the other, B, is read in vectors.
struct Tile {
  int a = 0;  // which factor
  int row_axis = 0;
  int column_axis = 0;
  int64_t rows = 1;
  int64_t vectors = 1;
};

/// Cycles for one term of a tile, on a core with two multiply-add units of latency four and two load ports, whose
/// second cache gives 28 bytes a cycle.
double term_cycles(int64_t rows, int64_t vectors, int64_t vector_bytes) {
  if (rows == 0 || vectors == 0) return 0;
  return std::max({static_cast<double>(rows * vectors) / 2, static_cast<double>(rows + vectors) / 2,
                   static_cast<double>(vectors * vector_bytes) / 28, 4.5}) +
         0.05 * static_cast<double>(rows + vectors);
}

class ContractionScheduler {
 public:
  ContractionScheduler(const Kernel& kernel, const Contraction& contraction, const Target& target)
      : kernel_(kernel),
        contraction_(contraction),
        target_(target),
        schedule_(kernel),
        lanes_(vector_lanes(kernel, target)),
        element_bytes_(itemsize(contraction.factors[0].dtype())),
        threads_(useful_threads(estimate_cost(kernel), target)) {}

  Schedule run() {
    tile_ = choose_tile();
    const Node& a = contraction_.factors[tile_.a];
    const Node& b = contraction_.factors[1 - tile_.a];
    const LoopId tile_rows = schedule_.split(tile_.row_axis, tile_.rows);
    const LoopId tile_columns = schedule_.split(tile_.column_axis, width());
    schedule_.unroll(tile_rows);
    schedule_.vectorize(tile_columns);

    LoopIds batch = contraction_.batch;
    LoopIds rows = by_distance(contraction_.own[tile_.a], a);
    LoopIds columns = by_distance(contraction_.own[1 - tile_.a], b);
    LoopIds terms = by_distance(kernel_.axes_with(Role::kReduce), a);
    std::ranges::stable_partition(terms, [&](int axis) { return gated(axis); });
    const int64_t row_tiles = steps_of(schedule_, rows);
    const int64_t column_tiles = steps_of(schedule_, columns);
    const int64_t depth = steps_of(schedule_, terms);

    // A strip of A stays in the first cache while a block of B, in the second, streams past it.
    const int64_t block_bytes = target_.l2_bytes / (is_steady_value(b) ? 4 : 2);  // the next one is prefetched
    const bool a_is_dense = distance_of(a, terms.back()) == 1;
    const int64_t strip_bytes = a_is_dense ? tile_.rows * element_bytes_ : kCacheLine;
    int64_t block_depth = target_.l1_bytes * 3 / 4 / strip_bytes;
    if (row_tiles * tile_.rows * depth * element_bytes_ > 2 * target_.l2_bytes) {
      // A is fetched from afar once for each block of B, so the blocks must not be narrow.
      const int64_t columns_wanted = std::min(column_tiles * width(), kWideBlock);
      block_depth = std::min(block_depth, target_.l2_bytes / 2 / (columns_wanted * element_bytes_));
    }
    block_depth = std::min(block_depth, block_bytes / (width() * element_bytes_));
    // With too few rows to pay for staging, B is read as it lies. Prefetchers follow only so many of its rows.
    const bool sweeps = row_tiles < 4 && !packs_ahead(b) && reads_vectors(b, tile_.column_axis) &&
                        distance_of(b, terms.back()) * element_bytes_ >= 2048 &&
                        footprint(b, kernel_) * element_bytes_ > 2 * target_.l2_bytes;
    if (sweeps) block_depth = kSweptRows;
    const LoopIds inner = take_inner(schedule_, terms, block_depth);
    const int64_t panel_bytes = steps_of(schedule_, inner) * width() * element_bytes_;
    int64_t blocks = ceil_divide(column_tiles, std::max<int64_t>(block_bytes / panel_bytes, 1));

    LoopIds tasks;
    const int64_t batches = steps_of(schedule_, batch);
    const int64_t height = row_tiles * tile_.rows;
    const int64_t breadth = column_tiles * width();
    const bool mostly_depth = depth > 8 * (height + breadth) && steps_of(schedule_, terms) >= 4 * threads_;
    if (batches < 2 * threads_ && mostly_depth && !has_symbolic(kernel_, Role::kReduce)) {
      tasks = take_threads(schedule_, terms, threads_ == 1 ? 1 : 2 * threads_);
    } else if (batches < 2 * threads_ && (2 * breadth >= height || blocks > 1)) {
      blocks = std::min(round_up(blocks, threads_), column_tiles);
    }
    const LoopIds block = take_inner(schedule_, columns, ceil_divide(column_tiles, blocks));
    for (const LoopId loop : joined({batch, columns})) schedule_.map_to_threads(tasks.emplace_back(loop));
    tasks =
        joined({tasks, take_threads(schedule_, rows, row_tasks(steps_of(schedule_, tasks), row_tiles, block, terms))});

    for (const LoopId loop : terms) schedule_.combine_in_blocks(loop);
    if (schedule_[inner.back()].extent <= 7 && !gated(schedule_[inner.back()].axis)) schedule_.write_out(inner.back());
    schedule_.reorder(joined({tasks, terms, rows, block, inner, {tile_rows, tile_columns}}));

    const bool b_is_compact = distance_of(b, schedule_[inner.back()].axis) * element_bytes_ <=
                              std::max(2 * kCacheLine, width() * element_bytes_);
    if (packs_ahead(b) && (!reads_vectors(b, tile_.column_axis) || !b_is_compact)) {
      // With few rows the time goes into reading B, and with many into converting it.
      const Nodes reads = find_all(b, Op::kLoad);
      const bool narrow = reads.size() == 1 && itemsize(reads[0].dtype()) < element_bytes_ && row_tiles <= 8;
      schedule_.stage({1 - tile_.a, kAhead, StageLayout::kAsRead, narrow});
    } else if (!reads_vectors(b, tile_.column_axis) || (!b_is_compact && row_tiles >= 4)) {
      schedule_.stage({1 - tile_.a, joined({rows, block}).front()});
    }
    const bool a_is_spread = is_spread(a, schedule_[inner.back()].axis);
    if (packs_ahead(a) && (!reads_directly(a, tile_.row_axis) || a_is_spread)) {
      schedule_.stage({tile_.a, kAhead});
    } else if (!reads_directly(a, tile_.row_axis) || (a_is_spread && steps_of(schedule_, block) >= 4)) {
      schedule_.stage({tile_.a, block.front(), a_is_dense ? StageLayout::kTileFirst : StageLayout::kAsRead});
    }
    return schedule_;
  }

 private:
  int64_t width() const { return tile_.vectors * lanes_; }
  int64_t extent(int axis) const { return kernel_.axes[axis].extent(); }
  bool gated(int axis) const { return depends_on(kernel_.gate, kernel_.axes[axis].counter); }

  int64_t distance_of(const Node& factor, int axis) const {
    int64_t farthest = 0;
    for (const Node& read : find_all(factor, Op::kLoad))
      farthest = std::max(farthest, distance(read, kernel_.axes[axis]));
    return farthest;
  }

  /// A factor that is steady is packed once, unless windows would make that much larger than it is.
  bool packs_ahead(const Node& factor) const {
    const auto is_fixed = [&](const Axis& axis) { return !axis.is_symbolic() || !depends_on(factor, axis.counter); };
    const auto is_as_large = [&](const Node& source) { return 4 * elements(source) >= footprint(factor, kernel_); };
    return is_steady_value(factor) && std::ranges::all_of(kernel_.axes, is_fixed) &&
           std::ranges::any_of(find_all(factor, Op::kBuffer), is_as_large);
  }

  bool is_spread(const Node& factor, int axis) const {
    return distance_of(factor, axis) * element_bytes_ > 4 * kCacheLine;
  }

  LoopIds by_distance(LoopIds axes, const Node& factor) const {
    std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return distance_of(factor, axis); });
    return axes;
  }

  /// Whether `factor` is a plain load once the gate has been tested, for a tile along `axis`.
  bool reads_directly(const Node& factor, int axis) const {
    if (!factor.is(Op::kLoad) || distance(factor, kernel_.axes[axis]) == kIrregular) return false;
    const Nodes tested = conjuncts(kernel_.gate);
    return std::ranges::all_of(conjuncts(factor[2]), [&](const Node& condition) {
      return std::ranges::count(tested, condition) != 0 && !depends_on(condition, kernel_.axes[axis].counter);
    });
  }

  bool reads_vectors(const Node& factor, int axis) const {
    return reads_directly(factor, axis) && distance(factor, kernel_.axes[axis]) == 1;
  }

  /// How many tasks the rows must add for an even load, and for the running totals to stay small.
  int64_t row_tasks(int64_t tasks, int64_t row_tiles, const LoopIds& block, const LoopIds& outer_terms) const {
    const int64_t totals = row_tiles * tile_.rows * steps_of(schedule_, block) * width() * element_bytes_;
    const int64_t for_totals = steps_of(schedule_, outer_terms) > 1 ? ceil_divide(totals, 4 * target_.l2_bytes) : 1;
    // Small tasks let a thread that is done help one that is slow, and cost nothing if B is already packed.
    if (threads_ > 1 && packs_ahead(contraction_.factors[1 - tile_.a]))
      return std::max(for_totals, 4 * threads_ / std::gcd(tasks, 4 * threads_));
    if (tasks % threads_ == 0 || tasks >= 8 * threads_) return for_totals;
    // Each task stages B again, which a hundred row tiles make up for.
    return std::max(for_totals,
                    threads_ / std::gcd(tasks, threads_) * std::clamp<int64_t>(row_tiles / threads_ / 128, 1, 8));
  }

  /// The cycles that moving data costs a tile along these axes.
  double movement_cycles(const Tile& tile) const {
    const Node& a = contraction_.factors[tile.a];
    const Node& b = contraction_.factors[1 - tile.a];
    const auto is_dense = [&](int axis) { return extent(axis) >= lanes_ && distance_of(b, axis) == 1; };
    const double scattered = std::ranges::any_of(kernel_.axes_with(Role::kReduce), is_dense) ? 0.5 : 1.5;
    double cycles = packs_ahead(b) ? 0
                                   : static_cast<double>(footprint(b, kernel_)) *
                                         (distance_of(b, tile.column_axis) == 1 ? 0.15 : scattered);
    if (!reads_directly(a, tile.row_axis) && !packs_ahead(a)) cycles += static_cast<double>(footprint(a, kernel_));
    for (const Node& node : topological_order(kernel_.stores)) {
      if ((node.is(Op::kLoad) || node.is(Op::kStore)) && distance(node, kernel_.axes[tile.column_axis]) > 1) {
        const bool conflicts =
            distance(node, kernel_.axes[tile.column_axis]) * element_bytes_ % 1024 == 0;  // in the cache
        cycles += (conflicts ? 8 : 2) * static_cast<double>(kernel_.points(Role::kParallel));
      }
    }
    return cycles;
  }

  double compute_cycles(const Tile& tile, int64_t row_distance) const {
    const int64_t height = extent(tile.row_axis);
    const int64_t breadth = ceil_divide(extent(tile.column_axis), lanes_);
    const auto strip = [&](int64_t rows) {
      const int64_t whole = breadth / tile.vectors;
      return static_cast<double>(whole) * term_cycles(rows, tile.vectors, target_.vector_bytes) +
             term_cycles(rows, breadth % tile.vectors, target_.vector_bytes);
    };
    const int64_t strips = height / tile.rows;
    const int64_t repeats = kernel_.points(Role::kParallel) / height / extent(tile.column_axis);
    double cycles = (static_cast<double>(strips) * strip(tile.rows) + strip(height % tile.rows)) *
                    static_cast<double>(repeats) * static_cast<double>(kernel_.points(Role::kReduce));
    if (gated(tile.row_axis) || gated(tile.column_axis)) cycles *= 1.2;  // it cannot skip what the gate rules out
    if (row_distance * element_bytes_ % 4096 == 0 && tile.rows > 6) cycles *= 1.5;  // the rows share one cache set
    return row_distance * element_bytes_ > 4096 ? cycles * 1.05 : cycles;
  }

  /// The busiest thread's share over an even one, where threads have a few columns of tiles each and nothing else.
  double imbalance(const Tile& tile) const {
    const int64_t columns = extent(tile.column_axis);
    const int64_t tiles = ceil_divide(columns, tile.vectors * lanes_);
    const bool by_columns = contraction_.batch.empty() && contraction_.own[1 - tile.a].size() == 1 &&
                            tiles >= threads_ && tiles < 8 * threads_ &&
                            kernel_.points(Role::kParallel) <= 2 * columns * columns;
    if (!by_columns || packs_ahead(contraction_.factors[1 - tile.a])) return 1;
    const int64_t busiest = std::min(ceil_divide(tiles, threads_) * tile.vectors * lanes_, columns);
    return std::min(static_cast<double>(busiest * threads_) / static_cast<double>(columns), 1.1);
  }

  Tile choose_tile() const {
    Tile best;
    double least = std::numeric_limits<double>::infinity();
    const auto consider = [&](Tile tile) {
      const double movement = movement_cycles(tile);
      const int64_t row_distance = distance_of(contraction_.factors[tile.a], tile.row_axis);
      // A strip of A that is spread over memory has to be staged again for each block of B.
      const auto is_near = [&](int axis) { return !is_spread(contraction_.factors[tile.a], axis); };
      const double restaging = std::ranges::any_of(kernel_.axes_with(Role::kReduce), is_near) ? 1 : 1.2;
      const int64_t spare = target_.has_fma ? 1 : 2;
      for (tile.vectors = std::min<int64_t>(4, ceil_divide(extent(tile.column_axis), lanes_)); tile.vectors > 0;
           --tile.vectors) {
        const int64_t most = (target_.vector_registers - spare - tile.vectors) / tile.vectors;
        for (tile.rows = std::min({most, extent(tile.row_axis), int64_t{14}}); tile.rows > 0; --tile.rows) {
          const double cycles = movement + restaging * imbalance(tile) * compute_cycles(tile, row_distance);
          if (cycles < least) best = tile;
          least = std::min(least, cycles);
        }
      }
    };
    for (const int a : {0, 1}) {
      for (const int row_axis : contraction_.own[a]) {
        for (const int column_axis : contraction_.own[1 - a]) consider({a, row_axis, column_axis});
      }
    }
    return best;
  }

  const Kernel& kernel_;
  const Contraction& contraction_;
  const Target& target_;
  Schedule schedule_;
  int lanes_;
  int64_t element_bytes_;
  int64_t threads_;
  Tile tile_;
};

}  // namespace

std::optional<Contraction> find_contraction(const Kernel& kernel) {
  Contraction found{stageable_operands(kernel), {}, {}};
  if (found.factors.empty() || kernel.axes_with(Role::kReduce).empty()) return std::nullopt;
  for (const int axis : kernel.axes_with(Role::kParallel)) {
    const bool first = depends_on(found.factors[0], kernel.axes[axis].counter);
    const bool second = depends_on(found.factors[1], kernel.axes[axis].counter);
    (first == second ? found.batch : found.own[first ? 0 : 1]).push_back(axis);
  }
  return found.own[0].empty() || found.own[1].empty() ? std::nullopt : std::optional(found);
}

Schedule schedule_contraction(const Kernel& kernel, const Contraction& contraction, const Target& target) {
  return ContractionScheduler(kernel, contraction, target).run();
}

}  // namespace gradine::internal
