#include "kernel/gpu/lower_groups.h"

#include <algorithm>

#include "ir/evaluate.h"
#include "kernel/gpu/group_plan.h"
#include "kernel/partial_results.h"
#include "support/fail.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

using Kind = Statement::Kind;

/// A worker's registers of one of a matrix unit's operands. Each bit of their number is a lane of its own, so that
/// their places are linear.
struct FragmentLanes {
  Nodes lanes;
  Node number = integer(0);

  FragmentLanes(const Fragment& fragment, int first_id) {
    for (int step = 1; step < fragment.registers(); step *= 2)
      number = number + *lanes.insert(lanes.begin(), lane(first_id++, 2)) * step;
  }
};

class GroupLowering {
 public:
  GroupLowering(const Kernel& kernel, const Schedule& schedule, const GroupPlan& plan, const Target& target)
      : kernel_(kernel),
        schedule_(schedule),
        loops_(schedule.loops()),
        plan_(plan),
        subgroup_(target.groups->subgroup),
        names_{static_cast<int>(kernel.axes.size())},
        task_(new_counter(schedule.steps(LoopKind::kThreads))),
        group_{new_counter(plan.workers), names_},
        counters_(loops_.size(), integer(0)) {
    const auto is_inner = [](const Loop& loop) { return loop.kind == LoopKind::kWorkers || loop.in_tile(); };
    inner_ = std::ranges::find_if(loops_, is_inner) - loops_.begin();
    for (size_t level = 0; level < inner_; ++level) {
      if (!reduces(level) || loops_[level].kind == LoopKind::kThreads) sums_ = level + 1;
    }
    for (const SharedTile& tile : plan.tiles)
      shared_.push_back(names_.local(Space::kShared, tile.value().dtype(), tile.elements()));
  }

  LoopNest run() {
    Block lets;
    int64_t below = group_.size();
    for (size_t level = inner_; level < loops_.size(); ++level) {
      const Loop& loop = loops_[level];
      if (loop.extent == 1 || loop.kind == LoopKind::kMatrix) continue;
      counters_[level] =
          loop.in_tile() ? lane(static_cast<int>(level - inner_), loop.extent) : new_counter(loop.extent);
      if (loop.in_tile()) continue;
      below /= loop.extent;
      lets.push_back({Kind::kLet, counters_[level], group_.worker / below % loop.extent});
      if (reduces(level)) summing_workers_.insert(summing_workers_.begin(), {below, loop.extent});
    }
    Block body = enter(0);
    for (; !lets.empty(); lets.pop_back()) {
      lets.back().body = std::move(body);
      body = {std::move(lets.back())};
    }
    return {task_, std::move(body), std::move(names_.locals), group_.worker};
  }

 private:
  bool reduces(size_t level) const { return kernel_.axes[loops_[level].axis].role == Role::kReduce; }
  Node new_counter(int64_t extent) { return range(names_.next_counter++, extent); }

  /// By axis, the part of its position that the loops in [first, end) give.
  Nodes positions(size_t first, size_t end) const {
    Nodes all(kernel_.axes.size(), integer(0));
    for (size_t level = first; level < end; ++level)
      all[loops_[level].axis] = all[loops_[level].axis] + counters_[level] * loops_[level].stride;
    return all;
  }

  /// Whether every factor is staged with all of `axis` that lies from `level` on. Its end then only adds zeros.
  bool is_zero_filled(int axis, size_t level) const {
    const auto covers = [&](const Staging& staging) {
      return schedule_.position(staging.loop) <= level &&
             depends_on(staged_value(kernel_, staging), kernel_.axes[axis].counter);
    };
    return kernel_.axes[axis].role == Role::kReduce && std::ranges::count_if(schedule_.stagings(), covers) == 2;
  }

  bool stops_at_end(size_t level) const {
    // A group whose part of a sum is empty must still write that.
    const bool always_runs =
        loops_[level].kind == LoopKind::kCopies || (loops_[level].kind == LoopKind::kThreads && reduces(level));
    return level < inner_ && !always_runs && !is_zero_filled(loops_[level].axis, level);
  }

  /// Which points are within `axis`.
  Node exists(int axis) const {
    for (size_t level = loops_.size(); level-- > 0;) {
      if (loops_[level].axis != axis || loops_[level].extent == 1) continue;
      if (stops_at_end(level)) return boolean(true);
      break;
    }
    return less(positions(0, loops_.size())[axis], kernel_.axes[axis].size);
  }

  /// The loop at `level`, with what is staged for it.
  template <class Inside>
  Block open_loop(size_t level, const Inside& inside) {
    const Loop& loop = loops_[level];
    const Nodes origin = positions(0, level);
    Block block;
    for (size_t i = 0; i < shared_.size(); ++i) {
      if (schedule_.stagings()[i].loop == loop.id) append(block, plan_.tiles[i].fill(shared_[i], origin, group_));
    }
    const bool stages = !block.empty();
    if (stages) block.push_back(barrier());
    const Node left = (kernel_.axes[loop.axis].size - origin[loop.axis] + (loop.stride - 1)) / loop.stride;
    const Node count = stops_at_end(level) ? minimum(left, integer(loop.extent)) : integer(loop.extent);
    if (loop.kind == LoopKind::kCopies || loop.extent == 1) {
      for (int64_t step = 0; step < loop.extent; ++step) {
        counters_[level] = integer(step);
        append(block, inside());
      }
    } else if (const Node counter = counters_[level] = new_counter(loop.extent); loop.kind == LoopKind::kThreads) {
      int64_t below = 1;
      for (const Loop& other : std::span(loops_).subspan(level + 1))
        below *= other.kind == LoopKind::kThreads ? other.extent : 1;
      block.push_back({Kind::kLet, counter, task_ / below % loop.extent, guarded(less(counter, count), inside())});
    } else {
      block.push_back({Kind::kLoop, counter, count, inside()});
    }
    if (stages) block.push_back(barrier());
    return block;
  }

  Block enter(size_t level) {
    if (level < sums_) return open_loop(level, [&] { return enter(level + 1); });
    if (kernel_.reductions.empty()) return write_outputs(tile_registers(false));
    Block block;
    TileRegisters totals = new_totals(block);
    append(block, sum_from(level, totals, conjuncts(kernel_.gate)));
    std::fill(counters_.begin() + sums_, counters_.begin() + inner_, integer(0));
    if (plan_.unit == nullptr && inner_ < loops_.size() && loops_.back().in_tile() && reduces(loops_.size() - 1))
      totals = fold_vector(totals, block);
    const bool repeats = std::any_of(loops_.begin(), loops_.begin() + sums_,
                                     [](const Loop& loop) { return loop.kind != LoopKind::kThreads; });
    append(block, combine_workers(kernel_, totals, summing_workers_, group_, subgroup_, repeats));
    append(block, write_outputs(totals));
    return block;
  }

  /// The lanes of the tile's loops for which `keeps` holds, without those of a matrix unit.
  template <class Keeps>
  TileRegisters tile_where(const Keeps& keeps) const {
    TileRegisters tile{{}, {}, integer(0)};
    for (size_t level = inner_; level < loops_.size(); ++level) {
      if (!counters_[level].is(Op::kLane) || loops_[level].kind == LoopKind::kMatrix || !keeps(level)) continue;
      tile.index = tile.index * loops_[level].extent + tile.lanes.emplace_back(counters_[level]);
    }
    return tile;
  }

  static TileRegisters with_fragment(TileRegisters tile, const FragmentLanes& fragment) {
    tile.index = tile.index * extent_of(fragment.number) + fragment.number;
    tile.lanes.insert(tile.lanes.end(), fragment.lanes.begin(), fragment.lanes.end());
    return tile;
  }

  FragmentLanes lanes_of(const Fragment& fragment) const {
    return {fragment, static_cast<int>(loops_.size() - inner_)};
  }

  TileRegisters tile_registers(bool with_reduce) const {
    const TileRegisters tile = tile_where([&](size_t level) { return with_reduce || !reduces(level); });
    return plan_.unit != nullptr ? with_fragment(tile, lanes_of(plan_.unit->c)) : tile;
  }

  /// Sets the counters of two of the kMatrix loops, by their places among the three, to a worker's part of a matrix.
  void enter_fragment(const Fragment& fragment, size_t rows, size_t columns) {
    const Node member = group_.worker % plan_.unit->workers;
    std::fill(counters_.end() - 3, counters_.end(), integer(0));
    counters_[loops_.size() - 3 + rows] = fragment.row(member, lanes_of(fragment).number);
    counters_[loops_.size() - 3 + columns] = fragment.column(member, lanes_of(fragment).number);
  }

  /// New registers, and in `block` what sets them to `start` of each reduction.
  template <class Start>
  TileRegisters new_registers(TileRegisters tile, Block& block, const Start& start) {
    Nodes stores;
    for (size_t i = 0; i < kernel_.reductions.size(); ++i) {
      const Node value = start(i);
      tile.buffers.push_back(names_.local(Space::kRegister, value.dtype(), extent_of(tile.index)));
      stores.push_back(store(tile.buffers.back(), tile.index, value));
    }
    block.push_back(assign_over(tile.lanes, stores));
    return tile;
  }

  TileRegisters new_totals(Block& block) {
    return new_registers(tile_registers(true), block, [&](size_t i) {
      const auto& [combine, term] = kernel_.reductions[i];
      return constant(identity_of(combine, term.dtype()), term.dtype());
    });
  }

  TileRegisters fold_vector(const TileRegisters& totals, Block& block) {
    if (loops_.back().extent == 1) return totals;
    return new_registers(tile_registers(false), block, [&](size_t i) {
      Nodes parts;
      for (int64_t j = 0; j < loops_.back().extent; ++j)
        parts.push_back(load(totals.buffers[i], substitute(totals.index, {{counters_.back(), integer(j)}})));
      for (size_t j = 0; j + 1 < parts.size(); j += 2)
        parts.push_back(elementwise(kernel_.reductions[i].combine, {parts[j], parts[j + 1]}));
      return parts.back();
    });
  }

  /// Takes out of `untested` the gate's conditions that are the same for all that a worker has left from `level` on,
  /// and for the whole group if it has barriers to meet.
  Node test_gate(size_t level, Nodes& untested) const {
    Nodes now;
    std::erase_if(untested, [&](const Node& condition) {
      for (const Loop& loop : std::span(loops_).subspan(level)) {
        const bool is_settled = loop.extent == 1 || (loop.kind == LoopKind::kWorkers && shared_.empty());
        if (!is_settled && depends_on(condition, kernel_.axes[loop.axis].counter)) return false;
      }
      now.push_back(condition);
      return true;
    });
    return now.empty() ? boolean(true) : in_loops({})(conjunction(now));
  }

  Block sum_from(size_t level, const TileRegisters& totals, Nodes untested) {
    const Node open = test_gate(level, untested);
    if (level == inner_) return guarded(open, plan_.unit != nullptr ? multiply(totals) : Block{accumulate(totals)});
    return guarded(open, open_loop(level, [&] {
                     if (loops_[level].kind != LoopKind::kBlocks) return sum_from(level + 1, totals, untested);
                     return sum_block(level + 1, totals, untested);
                   }));
  }

  Block sum_block(size_t level, const TileRegisters& totals, const Nodes& untested) {
    Block block;
    const TileRegisters parts = new_totals(block);
    append(block, sum_from(level, parts, untested));
    Nodes stores;
    for (size_t i = 0; i < totals.buffers.size(); ++i) {
      const Node sum = elementwise(kernel_.reductions[i].combine,
                                   {load(totals.buffers[i], totals.index), load(parts.buffers[i], parts.index)});
      stores.push_back(store(totals.buffers[i], totals.index, sum));
    }
    block.push_back(assign_over(totals.lanes, stores));
    return block;
  }

  /// Rewrites the kernel's expressions over the loops, masking the accesses of points past an axis's end.
  Transform in_loops(const Replacements& given) const {
    Nodes masks;
    for (int axis = 0; axis < std::ssize(kernel_.axes); ++axis) masks.push_back(exists(axis));
    Transform transform([this, masks](const Node& node, std::span<const Node> operands) {
      if (!node.is(Op::kLoad) && !node.is(Op::kStore)) return simplify_root(node.with(operands));
      return masked_access(kernel_, node, operands, masks);
    });
    const Nodes places = positions(0, loops_.size());
    for (size_t axis = 0; axis < places.size(); ++axis) transform.replace(kernel_.axes[axis].counter, places[axis]);
    for (const auto& [from, to] : given) transform.replace(from, to);
    return transform;
  }

  Node read_staged(size_t which) const {
    const size_t level = schedule_.position(schedule_.stagings()[which].loop);
    return load(shared_[which], plan_.tiles[which].index(positions(level, loops_.size())));
  }

  Statement accumulate(const TileRegisters& totals) const {
    Replacements given;
    for (size_t i = 0; i < shared_.size(); ++i) given.emplace_back(plan_.tiles[i].value(), read_staged(i));
    Transform transform = in_loops(given);
    Node live = boolean(true);
    for (const int axis : kernel_.axes_with(Role::kReduce))
      live = is_zero_filled(axis, inner_) ? live : both(live, exists(axis));
    Nodes stores;
    for (size_t i = 0; i < totals.buffers.size(); ++i) {
      const Node old = load(totals.buffers[i], totals.index);
      const Node updated = accumulated(kernel_.reductions[i], old, transform);
      stores.push_back(store(totals.buffers[i], totals.index, select(live, updated, old)));
    }
    return assign_over(totals.lanes, stores);
  }

  /// Loads a factor's fragments for the whole tile.
  TileRegisters load_fragments(size_t staging, Block& block) {
    const bool is_a = schedule_.stagings()[staging].operand == 0;
    const Fragment& fragment = is_a ? plan_.unit->a : plan_.unit->b;
    const Node& value = plan_.tiles[staging].value();
    const auto varies = [&](size_t level) { return depends_on(value, kernel_.axes[loops_[level].axis].counter); };
    enter_fragment(fragment, is_a ? 0 : 2, is_a ? 2 : 1);
    return new_registers(with_fragment(tile_where(varies), lanes_of(fragment)), block,
                         [&](size_t /*reduction*/) { return read_staged(staging); });
  }

  /// One instruction for each point of the unrolled loops.
  Block multiply(const TileRegisters& totals) {
    const MatrixUnit& unit = *plan_.unit;
    Block block;
    const size_t first = schedule_.stagings()[0].operand;
    const TileRegisters a = load_fragments(first, block);
    const TileRegisters b = load_fragments(1 - first, block);
    const TileRegisters tile = tile_where([](size_t /*level*/) { return true; });
    for (int64_t point = 0; point <= tile.index.bounds().max; ++point) {
      Replacements place;
      for (const Node& each : tile.lanes)
        place.emplace_back(each, integer(point / Sum(tile.index).coefficient(each) % extent_of(each)));
      const auto reads = [&](const TileRegisters& registers, const Fragment& fragment, Nodes& into) {
        const int64_t start = substitute(registers.index, place).bounds().min;
        for (int i = 0; i < fragment.registers(); ++i) into.push_back(load(registers.buffers[0], integer(start + i)));
      };
      Statement& product = block.emplace_back(Statement{.kind = Kind::kMatrix, .unit = &unit});
      reads(a, unit.a, product.factors);
      reads(b, unit.b, product.factors);
      reads(totals, unit.c, product.stores);
      for (Node& total : product.stores) total = store(total[0], total[1], total);
    }
    return block;
  }

  Block write_outputs(const TileRegisters& totals) {
    if (plan_.unit != nullptr) enter_fragment(plan_.unit->c, 0, 1);
    Replacements given;
    for (const Node& each : totals.buffers)
      given.emplace_back(accumulator(static_cast<int>(given.size()), each.dtype()), load(each, totals.index));
    Node leads = boolean(true);
    for (size_t level = inner_; level < loops_.size(); ++level) {
      if (loops_[level].kind == LoopKind::kWorkers && reduces(level))
        leads = both(leads, less(counters_[level], integer(1)));
    }
    Transform transform = in_loops(given);
    Nodes stores = launch_stores(kernel_, schedule_, counters_);
    for (Node& each : stores) each = transform(each);
    return guarded(leads, {assign_over(totals.lanes, stores)});
  }

  const Kernel& kernel_;
  const Schedule& schedule_;
  const std::vector<Loop>& loops_;
  const GroupPlan& plan_;
  int subgroup_;
  NestNames names_;
  Node task_;
  Group group_;
  Nodes counters_;    // by level
  size_t sums_ = 0;   // the level from which the loops that run in turn are those of the sum
  size_t inner_ = 0;  // the level of the workers and the tile
  Nodes shared_;      // by staging
  std::vector<WorkerDigit> summing_workers_;
};

}  // namespace

LoopNest lower_for_groups(const Kernel& kernel, const Schedule& schedule, const Target& target) {
  const GroupPlan plan(kernel, schedule, target);
  if (!plan.fault.empty())
    fail<ValueError>("cannot schedule {} as {}: {}", describe(kernel), schedule.to_string(), plan.fault);
  return GroupLowering(kernel, schedule, plan, target).run();
}

}  // namespace gradine::internal
