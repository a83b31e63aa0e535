#include "kernel/lower.h"

#include <algorithm>

#include "ir/evaluate.h"
#include "kernel/partial_results.h"
#include "kernel/prefetch.h"
#include "kernel/staging.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

using Kind = Statement::Kind;

/// Walks a schedule's loops from the outside in. The recursion is as deep as there are loops.
class Lowering {
 public:
  Lowering(const Kernel& kernel, const Schedule& schedule, int lanes, NestNames& names, bool padded_output)
      : kernel_(kernel),
        schedule_(schedule),
        loops_(schedule.loops()),
        lanes_(lanes),
        names_(names),
        padded_output_(padded_output),
        prefetched_(std::exchange(names.prefetched, {})) {
    tile_ = std::ranges::find_if(loops_, &Loop::in_tile) - loops_.begin();
    for (size_t level = 0; level < tile_; ++level) {
      const LoopKind kind = loops_[level].kind;
      if (!reduces(level) || kind == LoopKind::kBlocks || kind == LoopKind::kThreads) inner_ = level + 1;
    }
    for (size_t level = inner_; level-- > 0;) {
      if (reduces(level) && loops_[level].kind != LoopKind::kThreads && loops_[level].extent > 1) blocks_ = level;
    }
    for (const Reduction& reduction : kernel.reductions) {
      const DType dtype = reduction.value.dtype();
      registers_.push_back(names.local(Space::kRegister, dtype, points_from(tile_, true)));
      if (blocks_) totals_.push_back(names.local(Space::kScratch, dtype, points_from(*blocks_, false)));
    }
    for (const Staging& staging : schedule.stagings()) {
      const StagedTile& tile = staged_tiles_.emplace_back(kernel, schedule, staging);
      staged_.push_back(staging.loop == kAhead ? packed_buffer(kernel, schedule, staging)
                                               : names.local(Space::kScratch, tile.value.dtype(), tile.elements));
    }
  }

  Block run(const Node& task) {
    Scope scope{Nodes(loops_.size()), Nodes(kernel_.axes.size(), boolean(true)), conjuncts(kernel_.gate), {}};
    task_ = task;
    return enter(0, scope);
  }

 private:
  /// What is known at one place in the nest.
  struct Scope {
    Nodes counters;  // by level; none for a loop that has not been entered
    Nodes masks;     // by axis: which of the tile's lanes are within it
    Nodes untested;  // the gate's conditions
    Nodes tested;
    bool accumulating = false;
  };

  bool reduces(size_t level) const { return kernel_.axes[loops_[level].axis].role == Role::kReduce; }

  int64_t points_from(size_t first, bool with_reduce) const {
    int64_t points = 1;
    for (size_t level = first; level < loops_.size(); ++level) {
      points *= with_reduce || !reduces(level) ? loops_[level].extent : 1;
    }
    return points;
  }

  Node index_from(size_t first, bool with_reduce, const Scope& scope) const {
    Node index = integer(0);
    for (size_t level = first; level < loops_.size(); ++level) {
      if (with_reduce || !reduces(level)) index = index * loops_[level].extent + scope.counters[level];
    }
    return index;
  }

  /// The part of an axis's position that the loops before `end` give.
  Node position(int axis, size_t end, const Scope& scope) const {
    Sum sum;
    for (size_t level = 0; level < end; ++level) {
      if (loops_[level].axis == axis && scope.counters[level]) sum.add(scope.counters[level], loops_[level].stride);
    }
    return sum.node();
  }

  /// Whether every loop of `axis` in [first, end) is absent or has a single step.
  bool settled(int axis, size_t first, size_t end) const {
    return std::none_of(loops_.begin() + first, loops_.begin() + end,
                        [&](const Loop& loop) { return loop.axis == axis && loop.extent > 1; });
  }

  Node remaining(int axis, size_t level, const Scope& scope) const {
    return kernel_.axes[axis].size - position(axis, level, scope);
  }

  Node steps(size_t level, const Scope& scope) const {
    const Loop& loop = loops_[level];
    return minimum((remaining(loop.axis, level, scope) + (loop.stride - 1)) / loop.stride, integer(loop.extent));
  }

  Node new_counter(int64_t extent) { return range(names_.next_counter++, extent); }

  /// Everything that happens between one loop's header and the next.
  Block enter(size_t level, const Scope& scope) {
    for (size_t tile = tile_; tile < loops_.size(); ++tile) {
      const auto is_ahead = [&](const Loop& loop) { return loop.axis == loops_[tile].axis; };
      if (scope.counters[tile] || std::any_of(loops_.begin() + level, loops_.begin() + tile_, is_ahead)) continue;
      if (!reduces(tile) || scope.accumulating) return with_and_without_tail(tile, level, scope);
    }
    if (level != inner_ || scope.accumulating || kernel_.reductions.empty()) return descend(level, scope);
    Scope inner = scope;
    inner.accumulating = true;
    Block block = blocks_ ? Block{} : prefetch_epilogue(kernel_, schedule_, scope.counters, level);
    block.push_back(reset_registers(scope));
    append(block, guarded(has_terms(), enter(level, inner)));
    append(block, finish(scope));
    return block;
  }

  /// A reduce axis of symbolic size may be empty. Its outer loops still run once, so that the outputs are written.
  Node has_terms() const {
    Node some = boolean(true);
    for (const int axis : kernel_.axes_with(Role::kReduce))
      some = both(some, less(integer(0), kernel_.axes[axis].size));
    return some;
  }

  /// One version of the rest for whole tiles, and one for the short tile at the end of the axis.
  Block with_and_without_tail(size_t tile, size_t level, const Scope& scope) {
    const Loop& loop = loops_[tile];
    const Axis& axis = kernel_.axes[loop.axis];
    const Node left = remaining(loop.axis, level, scope);
    const auto version = [&](int64_t extent, const Node& live) {
      Scope inner = scope;
      inner.counters[tile] = lane(static_cast<int>(tile - tile_), extent);
      inner.masks[loop.axis] = less(inner.counters[tile], live);
      return enter(level, inner);
    };
    if (loop.padded) return version(loop.extent, left);
    const bool fixed = !axis.is_symbolic();
    const int64_t rest = fixed ? axis.extent() % loop.extent : 0;
    if (fixed && rest == 0) return version(loop.extent, integer(loop.extent));

    const Node whole = less(integer(loop.extent - 1), left);
    Block block = is_false(whole) ? Block{} : guarded(whole, version(loop.extent, integer(loop.extent)));
    if (is_true(whole)) return block;
    const int64_t unit = loop.kind == LoopKind::kVector ? cut_width(loop.extent, lanes_) : 1;
    append(block,
           guarded(negation(whole), fixed ? version(round_up(rest, unit), integer(rest)) : version(loop.extent, left)));
    return block;
  }

  Block descend(size_t level, Scope scope) {
    Block block;
    for (size_t i = 0; i < staged_.size(); ++i) {
      if (level < tile_ && schedule_.stagings()[i].loop == loops_[level].id)
        append(block, fill_staged(i, level, scope));
    }
    const Node open = scope.accumulating ? test_gate(level, scope) : boolean(true);
    append(block, guarded(open, level == tile_ ? innermost(scope) : open_loop(level, scope)));
    return block;
  }

  /// The gate's conditions that are the same for all that is left of the nest.
  Node test_gate(size_t level, Scope& scope) const {
    Nodes now;
    std::erase_if(scope.untested, [&](const Node& condition) {
      for (int axis = 0; axis < std::ssize(kernel_.axes); ++axis) {
        if (!settled(axis, level, loops_.size()) && depends_on(condition, kernel_.axes[axis].counter)) return false;
      }
      now.push_back(condition);
      return true;
    });
    if (now.empty()) return boolean(true);
    scope.tested.insert(scope.tested.end(), now.begin(), now.end());
    return in_loops(scope, level, {})(conjunction(now));
  }

  Block open_loop(size_t level, Scope& scope) {
    const Loop& loop = loops_[level];
    const Node count = steps(level, scope);
    if (loop.kind == LoopKind::kCopies || loop.extent == 1) {
      const bool exact = !kernel_.axes[loop.axis].is_symbolic() && loop.extent == 1;
      Block block;
      for (int64_t step = 0; step < loop.extent; ++step) {
        scope.counters[level] = integer(step);
        const bool always = exact || (level < inner_ && reduces(level));
        append(block, guarded(always ? boolean(true) : less(integer(step), count), enter(level + 1, scope)));
      }
      return block;
    }
    const Node counter = scope.counters[level] = new_counter(loop.extent);
    if (loop.kind == LoopKind::kThreads) {
      int64_t below = 1;
      for (const Loop& other : std::span(loops_).subspan(level + 1))
        below *= other.kind == LoopKind::kThreads ? other.extent : 1;
      return {
          {Kind::kLet, counter, task_ / below % loop.extent, guarded(less(counter, count), enter(level + 1, scope))}};
    }
    const bool at_least_once = level < inner_ && reduces(level);
    return {{Kind::kLoop, counter, at_least_once ? maximum(count, integer(1)) : count, enter(level + 1, scope)}};
  }

  /// Rewrites the kernel's expressions over the loops before `end`, masking the accesses of lanes past an axis's end.
  Transform in_loops(const Scope& scope, size_t end, const Replacements& given) const {
    Transform transform([this, &scope, end](const Node& node, std::span<const Node> operands) {
      if (!node.is(Op::kLoad) && !node.is(Op::kStore)) {
        const Node rebuilt = node.with(operands);
        return rebuilt == node ? node : simplify_root(rebuilt);
      }
      const bool has_room = node.is(Op::kStore) && padded_output_;
      if (has_room || end != loops_.size()) return simplify_root(node.with(operands));
      return masked_access(kernel_, node, operands, scope.masks);
    });
    for (int axis = 0; axis < std::ssize(kernel_.axes); ++axis) {
      transform.replace(kernel_.axes[axis].counter, position(axis, end, scope));
    }
    for (const auto& [from, to] : given) transform.replace(from, to);
    return transform;
  }

  Statement assign(Nodes stores, const Scope& scope, bool with_reduce) const {
    Statement statement{.kind = Kind::kAssign, .stores = std::move(stores)};
    for (size_t level = tile_; level < loops_.size(); ++level) {
      if (reduces(level) && !with_reduce) continue;
      (loops_[level].kind == LoopKind::kVector ? statement.vector : statement.unrolled.emplace_back()) =
          scope.counters[level];
    }
    return statement;
  }

  /// `scope` with all the lanes of a vector that runs along a reduce axis, whatever the last tile leaves of them.
  Scope with_all_lanes(Scope scope) const {
    if (tile_ < loops_.size() && reduces(loops_.size() - 1)) {
      scope.counters.back() = lane(static_cast<int>(loops_.size() - 1 - tile_), loops_.back().extent);
    }
    return scope;
  }

  Statement reset_registers(const Scope& outer) const {
    const Scope scope = with_all_lanes(outer);
    Nodes stores;
    for (size_t i = 0; i < registers_.size(); ++i) {
      const DType dtype = registers_[i].dtype();
      const Node identity = constant(identity_of(kernel_.reductions[i].combine, dtype), dtype);
      stores.push_back(store(registers_[i], index_from(tile_, true, scope), identity));
    }
    return assign(stores, scope, true);
  }

  Block innermost(const Scope& scope) const {
    Block block = prefetch_weights(kernel_, schedule_, scope.counters);
    for (const Span& span : prefetched_) append(block, prefetch(span, schedule_, scope.counters));
    block.push_back(kernel_.reductions.empty() ? write_outputs(scope, {}) : accumulate(scope));
    return block;
  }

  Statement accumulate(const Scope& scope) const {
    Replacements given;
    for (const Node& condition : scope.tested) given.emplace_back(condition, boolean(true));
    for (size_t i = 0; i < staged_.size(); ++i) {
      const Node index =
          staged_tiles_[i].index([&](const Loop& loop) { return scope.counters[schedule_.position(loop.id)]; });
      given.emplace_back(staged_tiles_[i].value, load(staged_[i], index));
    }
    Transform transform = in_loops(scope, loops_.size(), given);
    Node live = boolean(true);
    for (const int axis : kernel_.axes_with(Role::kReduce)) live = both(live, scope.masks[axis]);
    Nodes stores;
    const Node index = index_from(tile_, true, scope);
    for (size_t i = 0; i < registers_.size(); ++i) {
      const Node old = load(registers_[i], index);
      const Node updated = accumulated(kernel_.reductions[i], old, transform);
      stores.push_back(store(registers_[i], index, select(live, updated, old)));
    }
    return assign(stores, scope, true);
  }

  Statement write_outputs(const Scope& scope, const Nodes& results) const {
    Replacements given;
    for (size_t i = 0; i < results.size(); ++i) {
      given.emplace_back(accumulator(static_cast<int>(i), results[i].dtype()), results[i]);
    }
    Nodes stores = launch_stores(kernel_, schedule_, scope.counters);
    Transform transform = in_loops(scope, loops_.size(), given);
    for (Node& each : stores) each = transform(each);
    return assign(stores, scope, false);
  }

  /// Takes the registers to the outputs, by way of the running totals if the reduction comes in blocks.
  Block finish(const Scope& outer) const {
    const Scope scope = with_all_lanes(outer);
    Nodes results;
    for (size_t i = 0; i < registers_.size(); ++i) {
      Node result = load(registers_[i], index_from(tile_, true, scope));
      if (tile_ < loops_.size() && reduces(loops_.size() - 1)) {
        result = Node::make(Op::kFold, result.dtype(), {}, Nodes{result, scope.counters.back()},
                            Combiner{kernel_.reductions[i].combine});
      }
      results.push_back(result);
    }
    if (!blocks_) return {write_outputs(scope, results)};

    Node first = boolean(true);
    Node last = boolean(true);
    for (size_t level = *blocks_; level < inner_; ++level) {
      if (!reduces(level)) continue;
      first = both(first, less(scope.counters[level], integer(1)));
      last = both(last, less(steps(level, scope), scope.counters[level] + 2));
    }
    const Node index = index_from(*blocks_, false, scope);
    Nodes starts;
    Nodes additions;
    for (size_t i = 0; i < results.size(); ++i) {
      starts.push_back(store(totals_[i], index, results[i]));
      const Node total = load(totals_[i], index);
      additions.push_back(store(totals_[i], index, elementwise(kernel_.reductions[i].combine, {total, results[i]})));
      results[i] = total;
    }
    Block block = guarded(first, {assign(starts, scope, false)});
    append(block, guarded(negation(first), {assign(additions, scope, false)}));
    append(block, guarded(last, {write_outputs(scope, results)}));
    return block;
  }

  Block fill_staged(size_t which, size_t level, const Scope& scope) {
    Nodes origin;
    for (int axis = 0; axis < std::ssize(kernel_.axes); ++axis) origin.push_back(position(axis, level, scope));
    const Fill fill = make_fill(kernel_, staged_tiles_[which], staged_[which], origin, lanes_, names_.next_counter);
    return guarded(has_terms(), Lowering(fill.kernel, fill.schedule, lanes_, names_, fill.has_room).run(task_));
  }

  const Kernel& kernel_;
  const Schedule& schedule_;
  const std::vector<Loop>& loops_;
  int lanes_;
  NestNames& names_;
  bool padded_output_;  // it has room for whole tiles, so that stores need no mask
  std::vector<Span> prefetched_;
  Node task_;

  size_t tile_ = 0;               // the level of the register tile
  size_t inner_ = 0;              // the level from which all loops accumulate in registers
  std::optional<size_t> blocks_;  // the level of the first reduce loop that is outside that
  Nodes registers_;
  Nodes totals_;
  Nodes staged_;
  std::vector<StagedTile> staged_tiles_;
};

}  // namespace

Node masked_access(const Kernel& kernel, const Node& access, std::span<const Node> operands,
                   std::span<const Node> masks) {
  Nodes masked(operands.begin(), operands.end());
  Node& mask = masked[mask_position(access)];
  for (size_t axis = 0; axis < masks.size(); ++axis) {
    if (is_true(masks[axis])) continue;
    const bool varies =
        access.is(Op::kStore) ? kernel.axes[axis].role != Role::kReduce : depends_on(access, kernel.axes[axis].counter);
    if (varies) mask = both(mask, masks[axis]);
  }
  return simplify_root(access.with(masked));
}

Node accumulated(const Reduction& reduction, const Node& total, Transform& in_loops) {
  const auto& [combine, term] = reduction;
  return combine == Op::kAdd && term.is(Op::kMul) && is_float(term.dtype())
             ? elementwise(Op::kFma, {in_loops(term[0]), in_loops(term[1]), total})
             : elementwise(combine, {total, in_loops(term)});
}

Block lower(const Kernel& kernel, const Schedule& schedule, int lanes, NestNames& names, const Node& task,
            bool has_room) {
  const auto needs_group = [](const Loop& loop) {
    return loop.kind == LoopKind::kWorkers || loop.kind == LoopKind::kMatrix;
  };
  const std::string fault =
      std::ranges::any_of(schedule.loops(), needs_group) ? "it needs a GPU" : schedule.fault(kernel);
  if (!fault.empty()) {
    fail<ValueError>("cannot schedule {} as {}: {}", describe(kernel), schedule.to_string(), fault);
  }
  return Lowering(kernel, schedule, lanes, names, has_room).run(task);
}

LoopNest lower(const Kernel& kernel, const Schedule& schedule, int lanes, bool has_room) {
  NestNames names{static_cast<int>(kernel.axes.size())};
  const Node task = range(names.next_counter++, schedule.steps(LoopKind::kThreads));
  Block body = lower(kernel, schedule, lanes, names, task, has_room);
  return {task, std::move(body), std::move(names.locals)};
}

}  // namespace gradine::internal
