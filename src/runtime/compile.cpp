#include "runtime/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <map>

#include "codegen/constant_division.h"
#include "codegen/decompose.h"
#include "codegen/legalize.h"
#include "gradine/context.h"
#include "ir/walk.h"
#include "kernel/access.h"
#include "kernel/default_schedule.h"
#include "kernel/lower.h"
#include "kernel/staging.h"
#include "runtime/counters.h"
#include "support/fork_safe_mutex.h"
#include "support/lru_cache.h"
#include "support/thread_pool.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

constexpr int64_t kCachedKernels = 2048;
constexpr int kCodeLevel = 4;
/// Between batches of this many for each thread, the user may interrupt.
constexpr size_t kBatch = 8;

using Compiled = std::shared_ptr<const CompiledKernel>;

LruCache<Compiled>& cache() {
  static auto* const kernels = new LruCache<Compiled>(kCachedKernels);
  return *kernels;
}

/// Gives `launch` its program.
CompiledKernel::Launch compile_nest(LoopNest nest, int lanes, CompiledKernel::Launch launch, const Device& device,
                                    const Target& target) {
  if (settings().verify) verify(nest, kLoopNest);
  nest = legalize(std::move(nest), lanes);
  if (target.divides_slowly) nest = expand_constant_divisions(std::move(nest));
  if (settings().verify) verify(nest, kLegalNest);
  if (settings().debug >= kCodeLevel)
    fmt::print(stderr, "; {}\n; {}\n{}\n", launch.name, launch.schedule, device.render(nest));
  launch.program = device.compile(nest, target);
  return launch;
}

CompiledKernel::Launch compile_launch(const Kernel& kernel, const Schedule& schedule, const Device& device,
                                      const Target& target, bool has_room = false) {
  const int lanes = vector_lanes(kernel, target);
  return compile_nest(lower(kernel, schedule, lanes, has_room), lanes,
                      {{}, describe(kernel), schedule.to_string(), estimate_cost(kernel)}, device, target);
}

CompiledKernel::Packing packing_of(const Kernel& fill) {
  const LocalKernel local(fill);
  CompiledKernel::Packing packing{
      fmt::format("{}{} {}", to_text(local.pipeline), fmt::join(local.offsets, " "), elements(fill.stores[0][0])),
      local.buffers, id_of(fill.stores[0][0])};
  std::erase(packing.sources, packing.target);
  return packing;
}

Compiled compile_by_default(const Pipeline& original, const Device& device, const Target& target) {
  Pipeline pipeline = original;
  for (Kernel& stage : pipeline.stages) {
    if (settings().verify) verify(stage);
    stage = decompose(stage, target);
  }
  CompiledKernel compiled;
  if (pipeline.is_single()) {
    compiled = compile(pipeline.stages[0], default_schedule(pipeline.stages[0], target), device, target);
  } else {
    const Tiling tiling = default_tiling(pipeline, target);
    compiled = compile(pipeline, tiling, default_schedules(tile(pipeline, tiling), target), device, target);
  }
  compiled.launches[compiled.main].cost = estimate_cost(original);
  return std::make_shared<const CompiledKernel>(std::move(compiled));
}

NodeMap<Bounds> touched_parts(const Pipeline& pipeline) {
  NodeMap<Bounds> parts;
  for (const Node& node : accesses_of(pipeline.roots())) {
    const int64_t last = elements(node[0]) - 1;
    Bounds& part = parts.try_emplace(node[0], Bounds{last, 0}).first->second;
    part.min = std::clamp<int64_t>(node[1].bounds().min, 0, part.min);
    part.max = std::clamp(node[1].bounds().max, part.max, last);
  }
  return parts;
}

struct Job {
  const Pipeline* pipeline;
  Compiled* result;
  std::exception_ptr error = {};
};

void run_jobs(std::span<Job> jobs, const Device& device, const Target& target) {
  const auto run = [&, debug = settings().debug, verify = settings().verify](Job& job) {
    try {
      const Context context({{"DEBUG", debug}, {"VERIFY", verify ? 1 : 0}});
      *job.result = compile_by_default(*job.pipeline, device, target);
    } catch (...) {
      job.error = std::current_exception();
    }
  };
  auto batch = std::pair(jobs, &run);
  parallel_for(
      std::ssize(jobs), thread_count(),
      [](void* context, int64_t begin, int64_t end) {
        const auto& [all, each] = *static_cast<decltype(batch)*>(context);
        for (int64_t i = begin; i < end; ++i) (*each)(all[i]);
      },
      &batch);
  for (const Job& job : jobs) {
    if (job.error) std::rethrow_exception(job.error);
  }
  totals().compiled += std::ssize(jobs);
}

}  // namespace

LocalKernel::LocalKernel(const Pipeline& original) : pipeline({}, 0) {
  const NodeMap<Bounds> touched = touched_parts(original);
  Transform renumber([&](const Node& node, std::span<const Node> operands) {
    if (node.is(Op::kBuffer) && is_global(node)) {
      const Bounds part = touched.at(node);
      buffers.push_back(node.as<Storage>().id);
      offsets.push_back(part.min * itemsize(node.dtype()));
      return buffer({static_cast<int>(buffers.size()) - 1, Space::kGlobal, is_steady(node)}, node.dtype(),
                    {part.max - part.min + 1});
    }
    if (node.is(Op::kLinear)) return simplify_root(node.with(operands));  // its terms are ordered by their ids
    if ((node.is(Op::kLoad) || node.is(Op::kStore)) && is_global(node[0])) {
      Nodes shifted(operands.begin(), operands.end());
      shifted[1] = shifted[1] + -touched.at(node[0]).min;
      return node.with(shifted);
    }
    if (!node.is(Op::kArgument)) return node.with(operands);
    arguments.push_back(node.as<Symbol>().id);
    return Node::make(Op::kArgument, node.dtype(), {}, {},
                      Symbol{static_cast<int>(arguments.size()) - 1, node.as<Symbol>().bounds});
  });
  pipeline = original.mapped(std::ref(renumber));
}

CompiledKernel compile(const Kernel& kernel, const Schedule& schedule, const Device& device, const Target& target) {
  CompiledKernel compiled;
  auto partials = partial_results(kernel, schedule);
  if (partials) compiled.temporaries = partials->buffers;
  std::vector<Staging> stagings = schedule.stagings();
  std::ranges::sort(stagings, {}, &Staging::operand);
  for (const Staging& staging : stagings) {
    if (staging.loop != kAhead) continue;
    const Fill fill = make_packing(kernel, schedule, staging, target);
    compiled.launches.push_back(compile_launch(fill.kernel, fill.schedule, device, target, fill.has_room));
    if (is_steady(compiled.temporaries.emplace_back(fill.kernel.stores[0][0])))
      compiled.launches.back().hoisted = packing_of(fill.kernel);
  }
  std::ranges::stable_partition(compiled.launches, [](const auto& launch) { return launch.hoisted.has_value(); });
  compiled.main = compiled.launches.size();
  compiled.launches.push_back(compile_launch(kernel, schedule, device, target));
  if (partials)
    compiled.launches.push_back(
        compile_launch(partials->finish, finishing_schedule(partials->finish, target), device, target));
  return compiled;
}

CompiledKernel compile(const Pipeline& pipeline, const Tiling& tiling, const std::vector<Schedule>& schedules,
                       const Device& device, const Target& target) {
  std::string text = fmt::format("rows({}{})", tiling.rows, tiling.interleaved ? " interleaved" : "");
  for (const Schedule& schedule : schedules) text += " | " + schedule.to_string();
  const int lanes = vector_lanes(pipeline, target);
  CompiledKernel compiled;
  compiled.launches.push_back(compile_nest(lower(tile(pipeline, tiling), schedules, lanes), lanes,
                                           {{}, describe(pipeline), text, estimate_cost(pipeline)}, device, target));
  return compiled;
}

std::vector<Compiled> compile_all(const std::vector<LocalKernel>& kernels, const Device& device) {
  const Target target = device.target();
  std::map<std::string, Compiled> distinct;
  std::vector<const Compiled*> places;
  std::vector<Job> jobs;
  for (const LocalKernel& local : kernels) {
    const auto [entry, is_new] =
        distinct.try_emplace(fmt::format("{} {}\n{}", device.name(), target.threads, to_text(local.pipeline)));
    places.push_back(&entry->second);
    if (!is_new) continue;
    const std::lock_guard lock(global_mutex(Lock::kPrograms));
    if (const Compiled* cached = cache().find(entry->first)) {
      entry->second = *cached;
    } else {
      jobs.push_back({&local.pipeline, &entry->second});
    }
  }
  const size_t batch = kBatch * thread_count();
  for (size_t first = 0; first < jobs.size(); first += batch) {
    check_interrupt();
    run_jobs(std::span(jobs).subspan(first, std::min(batch, jobs.size() - first)), device, target);
  }
  std::vector<Compiled> results;
  results.reserve(places.size());
  for (const Compiled* place : places) results.push_back(*place);
  const std::lock_guard lock(global_mutex(Lock::kPrograms));
  for (const auto& [key, compiled] : distinct) cache().put(key, compiled);
  return results;
}

}  // namespace gradine::internal
