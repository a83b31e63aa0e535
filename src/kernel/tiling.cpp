#include "kernel/tiling.h"

#include <algorithm>

#include "ir/evaluate.h"
#include "kernel/access.h"
#include "kernel/blocking.h"
#include "kernel/default_schedule.h"
#include "kernel/lower.h"
#include "support/arithmetic.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

/// Above the id of any kernel's axis.
constexpr int kFirstOuterCounter = 1000;

bool in_scratch(const Node& access) { return access[0].as<Storage>().space == Space::kScratch; }

/// Gives scratch buffers their memory. One takes the place of another that is no longer read, or is read in step.
class ScratchPlanner {
 public:
  explicit ScratchPlanner(const Pipeline& pipeline) {
    for (size_t time = 0; time < pipeline.stages.size(); ++time) {
      for (const Node& read : find_all(pipeline.stages[time].roots(), Op::kLoad)) last_read_[read[0]] = time;
    }
    for (size_t time = 0; time < pipeline.stages.size(); ++time) {
      for (const Node& write : pipeline.stages[time].stores) {
        if (in_scratch(write) && !slot_of_.contains(write[0])) place(write, pipeline.stages[time], time);
      }
    }
  }

  /// The latest buffer in each slot. All those of a slot have one dtype and size.
  const Nodes& slots() const { return slots_; }
  size_t slot_of(const Node& buffer) const { return slot_of_.at(buffer); }

 private:
  void place(const Node& write, const Kernel& stage, size_t time) {
    const auto is_free = [&](const Node& held) {
      if (held.dtype() != write[0].dtype() || elements(held) != elements(write[0])) return false;
      return last_read_[held] < time || (last_read_[held] == time && reads_in_step(stage, held, write));
    };
    const size_t slot = slot_of_[write[0]] = std::ranges::find_if(slots_, is_free) - slots_.begin();
    slots_.resize(std::max(slots_.size(), slot + 1));
    slots_[slot] = write[0];
    last_read_[write[0]] = std::max(last_read_[write[0]], time + 1);
  }

  NodeMap<size_t> last_read_;
  NodeMap<size_t> slot_of_;
  Nodes slots_;
};

class Tiler {
 public:
  Tiler(const Pipeline& pipeline, const Tiling& tiling) : pipeline_(pipeline), tiling_(tiling), planner_(pipeline) {
    for (const Node& slot : planner_.slots()) new_scratch(slot.dtype(), elements(slot) * tiling.rows);
    for (int axis = 0; axis < pipeline.shared; ++axis) {
      Node size = pipeline.stages[0].axes[axis].size;
      if (axis + 1 == pipeline.shared) size = (size + (tiling.rows - 1)) / tiling.rows;
      tiled_.loops.push_back({range(kFirstOuterCounter + axis, size.bounds().max), size});
    }
    tiled_.last_loop_is_serial = pipeline.accumulates();
  }

  TiledPipeline run() {
    for (const Kernel& stage : pipeline_.stages) {
      Kernel kernel = on_one_tile(stage);
      const int shared = pipeline_.shared;
      if (shared > 0 && stage.axes[shared - 1].role == Role::kReduce) carry_totals(kernel);
      tiled_.stages.push_back(join_axes(without_unit_axes(kernel)).stages[0]);
    }
    if (!tiling_.interleaved) look_ahead();
    return std::move(tiled_);
  }

 private:
  Node new_scratch(DType dtype, int64_t elements) {
    const Storage storage{static_cast<int>(tiled_.scratch.size()), Space::kScratch};
    return tiled_.scratch.emplace_back(buffer(storage, dtype, {elements}));
  }

  void look_ahead() {
    constexpr int64_t kLargeBytes = 2 << 20;
    Node tile = integer(0);
    for (const Axis& loop : tiled_.loops) tile = tile * loop.extent() + loop.counter;
    NodeSet seen;
    for (const Kernel& stage : tiled_.stages) {
      for (const Node& access : accesses_of(stage.roots())) {
        if (size_in_bytes(access[0]) < kLargeBytes || !seen.insert(access[0]).second) continue;
        const auto moves_on = [&](const Axis& loop) { return depends_on(access[1], loop.counter); };
        const auto is_dense = [&](const Axis& axis) { return distance(access, axis) == 1 && axis.extent() >= 8; };
        if (tiled_.loops.empty() || !std::ranges::all_of(tiled_.loops, moves_on) ||
            std::ranges::none_of(stage.axes, is_dense))
          continue;
        const int64_t rows = pipeline_.stages[0].axes[pipeline_.shared - 1].extent();
        const int64_t count =
            ceil_divide(elements(access[0]) / (extent_of(tile) / tiled_.loops.back().extent()) * tiling_.rows, rows);
        tiled_.ahead.push_back({access[0], (tile + 2) * count, count});
      }
    }
  }

  Kernel on_one_tile(Kernel stage) const {
    Node row = integer(0);
    Transform transform([&](const Node& node, std::span<const Node> operands) {
      // Nothing is packed ahead for one stage, so it need not know what is steady.
      if (node.is(Op::kBuffer)) return buffer({node.as<Storage>().id}, node.dtype(), node.shape());
      Nodes changed(operands.begin(), operands.end());
      if ((node.is(Op::kLoad) || node.is(Op::kStore)) && in_scratch(node)) {
        changed[0] = tiled_.scratch[planner_.slot_of(node[0])];
        changed[1] = tiling_.interleaved ? changed[1] * tiling_.rows + row : row * elements(node[0]) + changed[1];
      }
      const Node rebuilt = node.with(changed);
      return rebuilt == node ? node : simplify_root(rebuilt);
    });
    for (int position = 0; position < pipeline_.shared; ++position) {
      Axis& axis = stage.axes[position];
      const int64_t rows = position + 1 == pipeline_.shared ? tiling_.rows : 1;
      const Node first = simplify_root(tiled_.loops[position].counter) * rows;
      const Node size = rows == 1 ? integer(1) : minimum(axis.size - first, integer(rows));
      const Node counter = range(position, size.bounds().max);
      row = simplify_root(counter);
      transform.replace(axis.counter, first + row);
      axis = {counter, size, axis.role};
    }
    const std::vector<Axis> axes = stage.axes;
    stage = stage.mapped(std::ref(transform));
    stage.axes = axes;
    return stage;
  }

  /// Makes a stage that reduces over rows add each tile to running totals, and store with the last.
  void carry_totals(Kernel& kernel) {
    const Axis& tiles = tiled_.loops.back();
    if (tiles.extent() == 1) return;
    Node index = integer(0);
    for (const int axis : in_order_of(kernel.stores[0], kernel))
      index = index * kernel.axes[axis].extent() + kernel.axes[axis].counter;

    Nodes stores;
    Replacements results;
    for (const auto& [combine, term] : kernel.reductions) {
      const DType dtype = term.dtype();
      const Node totals = new_scratch(dtype, kernel.points(Role::kParallel));
      const Node own = accumulator(static_cast<int>(results.size()), dtype);
      const Node before =
          select(less(integer(0), tiles.counter), load(totals, index), constant(identity_of(combine, dtype), dtype));
      stores.push_back(store(totals, index, results.emplace_back(own, elementwise(combine, {before, own})).second));
    }
    Transform finish = substitution(results);
    const Node is_last = less(tiles.size, tiles.counter + 2);
    for (const Node& write : kernel.stores)
      stores.push_back(store(write[0], write[1], finish(write[2]), both(write[3], is_last)));
    kernel.stores = std::move(stores);
  }

  const Pipeline& pipeline_;
  const Tiling& tiling_;
  ScratchPlanner planner_;
  TiledPipeline tiled_;
};

bool is_scratch_or_varies(const Node& factor, const Axis& rows) {
  return depends_on(factor, rows.counter) || !std::ranges::all_of(find_all(factor, Op::kBuffer), is_global);
}

/// The factor that differs by row, if the stage multiplies it by a matrix that all rows of a tile share.
Node row_factor(const Kernel& stage, const Pipeline& pipeline) {
  const Nodes factors = stageable_operands(stage);
  if (factors.empty() || pipeline.shared == 0) return {};
  const Axis& rows = stage.axes[pipeline.shared - 1];
  const size_t own = is_scratch_or_varies(factors[0], rows) ? 0 : 1;
  const auto is_column = [&](const Axis& axis) {
    return axis.role == Role::kParallel && depends_on(factors[1 - own], axis.counter);
  };
  const bool multiplies = !is_scratch_or_varies(factors[1 - own], rows) &&
                          std::any_of(stage.axes.begin() + pipeline.shared, stage.axes.end(), is_column);
  return multiplies ? factors[own] : Node();
}

bool multiplies(const Pipeline& pipeline) {
  return pipeline.accumulates() ||
         std::ranges::any_of(pipeline.stages, [&](const Kernel& stage) { return bool(row_factor(stage, pipeline)); });
}

/// What one row has in cache at a time.
int64_t row_bytes(const Pipeline& pipeline) {
  int64_t bytes = 0;
  const ScratchPlanner planner(pipeline);
  for (const Node& slot : planner.slots()) bytes += size_in_bytes(slot);
  if (multiplies(pipeline)) return std::max<int64_t>(bytes, 1);
  int64_t rows = 1;
  for (const Axis& axis : std::span(pipeline.stages[0].axes).first(pipeline.shared)) rows *= axis.extent();
  return std::max<int64_t>(bytes + bytes_touched(pipeline.stages) / rows, 1);
}

}  // namespace

TiledPipeline tile(const Pipeline& pipeline, const Tiling& tiling) { return Tiler(pipeline, tiling).run(); }

bool wants_interleaving(const Pipeline& pipeline) {
  if (pipeline.shared == 0) return false;
  return std::ranges::any_of(pipeline.stages, [&](const Kernel& stage) {
    const Axis& rows = stage.axes[pipeline.shared - 1];
    if (rows.role == Role::kReduce) return false;
    // A product reads the factor that all rows share an element at a time, as it lies, if vectors run across the rows.
    if (const Node factor = row_factor(stage, pipeline)) return depends_on(factor, rows.counter);
    return std::ranges::any_of(stage.reductions, [&](const Reduction& reduction) {
      return std::ranges::any_of(find_all(reduction.value, Op::kLoad), [&](const Node& read) {
        return !in_scratch(read) && distance(read, rows) == 1 &&
               footprint(read[1], stage) > stage.points(Role::kParallel);
      });
    });
  });
}

Tiling default_tiling(const Pipeline& pipeline, const Target& target) {
  if (pipeline.shared == 0) return {};
  const bool interleaved = wants_interleaving(pipeline);
  const bool has_product = multiplies(pipeline);
  const int64_t lanes = vector_lanes(pipeline, target);
  const int64_t extent = pipeline.stages[0].axes[pipeline.shared - 1].extent();
  int64_t others = 1;
  for (const Axis& axis : std::span(pipeline.stages[0].axes).first(pipeline.shared - 1)) others *= axis.extent();

  // Products need many rows to share their other factor. Streams do best when memory and arithmetic alternate quickly.
  const int64_t unit = interleaved ? lanes : (has_product ? 6 : 1);
  const int64_t room = has_product || interleaved ? target.l2_bytes / 2 : target.l1_bytes / 4;
  const int64_t most = has_product ? (interleaved ? 64 : 96) : (interleaved ? 16 * lanes : extent);
  const int64_t fewest = has_product ? (row_bytes(pipeline) * unit > 4 * target.l2_bytes ? 1 : 2)
                                     : (interleaved ? 64 / unit : 1);  // narrower strips defeat prefetching
  const int64_t units = std::max(std::min(room / row_bytes(pipeline), most) / unit, fewest);

  const int64_t threads = pipeline.accumulates() ? 1 : useful_threads(estimate_cost(pipeline), target);
  int64_t tiles = ceil_divide(extent, units * unit);
  if (others * tiles < 8 * threads && others % threads != 0) tiles = round_up(tiles, threads);
  const int64_t rows = std::min(round_up(ceil_divide(extent, tiles), unit), extent);
  // Tiles that are all whole need no second version of their code.
  for (int64_t even = rows; 2 * even > rows; even -= unit) {
    if (extent % even == 0 && (even == rows || others * tiles >= 8 * threads)) return {even, interleaved};
  }
  return {rows, interleaved};
}

std::vector<Schedule> default_schedules(const TiledPipeline& tiled, const Target& target) {
  Target alone = target;
  alone.threads = 1;
  std::vector<Schedule> schedules;
  for (const Kernel& stage : tiled.stages) {
    Schedule& schedule = schedules.emplace_back(default_schedule(stage, alone));
    for (const Loop& loop : schedule.loops()) {
      if (loop.kind != LoopKind::kThreads) continue;
      if (stage.axes[loop.axis].role == Role::kReduce) {
        schedule.combine_in_blocks(loop.id);
      } else {
        schedule.run_serially(loop.id);
      }
    }
    for (Staging staging : schedule.take_stagings()) {  // a stage has no launch before it
      if (staging.loop == kAhead) staging.loop = schedule.loops().front().id;
      schedule.stage(staging);
    }
  }
  return schedules;
}

LoopNest lower(const TiledPipeline& tiled, const std::vector<Schedule>& schedules, int lanes) {
  NestNames names{kFirstOuterCounter + static_cast<int>(tiled.loops.size()), tiled.scratch};
  const size_t parallel = tiled.loops.size() - (tiled.last_loop_is_serial ? 1 : 0);
  int64_t tasks = 1;
  for (const Axis& loop : std::span(tiled.loops).first(parallel)) tasks *= loop.extent();
  const Node task = range(names.next_counter++, tasks);

  Block body;
  const auto busiest =
      std::ranges::max_element(tiled.stages, {}, [](const Kernel& stage) { return estimate_cost(stage).instructions; });
  for (size_t i = 0; i < tiled.stages.size(); ++i) {
    if (&tiled.stages[i] == &*busiest) names.prefetched = tiled.ahead;
    append(body, lower(tiled.stages[i], schedules[i], lanes, names, task));
  }
  int64_t below = 1;
  for (size_t i = tiled.loops.size(); i-- > 0;) {
    const Axis& loop = tiled.loops[i];
    if (i >= parallel) {
      body = {{Statement::Kind::kLoop, loop.counter, loop.size, std::move(body)}};
    } else {
      const Node position = task / std::exchange(below, below * loop.extent()) % loop.extent();
      body = {{Statement::Kind::kLet, loop.counter, position, guarded(less(loop.counter, loop.size), std::move(body))}};
    }
  }
  return {task, std::move(body), std::move(names.locals)};
}

}  // namespace gradine::internal
