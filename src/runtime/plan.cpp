#include "runtime/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "gradine/context.h"
#include "ir/verify.h"
#include "ir/walk.h"
#include "kernel/varying_cost.h"
#include "runtime/communicator.h"
#include "runtime/counters.h"
#include "runtime/search.h"
#include "runtime/trace.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "support/thread_pool.h"

namespace gradine::internal {
namespace {

constexpr int kTimingLevel = 2;
constexpr int kScheduleLevel = 3;
/// Some milliseconds of work. Looking for an interrupt may mean waiting for an interpreter's lock.
constexpr int64_t kInstructionsBetweenInterrupts = 1 << 30;

void report(const Device& device, const CompiledKernel::Launch& launch, const Cost& cost, double seconds) {
  const int64_t nanoseconds = std::llround(seconds * 1e9);
  totals().nanoseconds += nanoseconds;
  const auto per_nanosecond = [&](int64_t count) {
    return static_cast<double>(count) / static_cast<double>(std::max<int64_t>(nanoseconds, 1));
  };
  fmt::print(stderr, "{:<6} {:<40} {:>10.1f} us {:>8.1f} GFLOP/s {:>7.1f} GB/s  {}\n", device.name(), launch.name,
             static_cast<double>(nanoseconds) / 1e3, per_nanosecond(cost.flops), per_nanosecond(cost.bytes),
             settings().debug >= kScheduleLevel ? launch.schedule : "");
}

/// Waits for the launch, and tells DEBUG and VIZ of it.
void launch_timed(const Device& device, const Plan::Step& step, const CompiledKernel::Launch& launch, const Call& call,
                  const Cost& cost) {
  const double seconds = time_on(device, [&] { call.program->launch(call.buffers, call.arguments); });
  if (settings().viz != 0) trace_launch(device, *step.compiled, launch, step.provenance, cost, seconds);
  if (settings().debug >= kTimingLevel) report(device, launch, cost, seconds);
}

void add_to_totals(const Cost& cost) {
  totals().flops += cost.flops;
  totals().bytes += cost.bytes;
}

/// The exchanges of one run.
class Traffic {
 public:
  Traffic(Communicator* circle, Queue* queue) : circle_(circle), queue_(queue) {}

  void take(const Plan::Step& step, Address address) {
    const auto& [how, dtype, shape, waits] = *step.exchange;
    if (waits) {
      if (const auto passage = under_way_.extract(how.bucket)) passage.mapped()->wait();
      return;
    }
    parts_.push_back(
        {address, shape, std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()), how.units});
    if (!step.ends_bucket) return;
    Communicator& communicator = circle_ != nullptr ? *circle_ : process_communicator();
    under_way_[how.bucket] = communicator.start(
        {how.kind, how.combine, how.root, dtype, queue_, std::exchange(parts_, {}), how.parameter_set});
  }

 private:
  Communicator* circle_;
  Queue* queue_;
  std::vector<Transfer::Part> parts_;  // of the bucket that is filling
  std::map<int64_t, std::unique_ptr<Passage>> under_way_;
};

}  // namespace

std::string plan_settings() {
  return fmt::format("/{}/{:d}{:d}{:d}/{}/", thread_count(), settings().wino, settings().image, settings().allow_tf32,
                     search_settings());
}

Plan::Plan(const Nodes& inputs, const Nodes& outputs, const Device& device, int sharers)
    : device_(device), queue_(device.queue()) {
  if (settings().verify) verify(outputs, kTensorGraph);
  Target target = allowed_target(device);
  if (queue_ == nullptr) target.threads = std::max(target.threads / sharers, 1);
  alignment_ = std::max(kBufferAlignment, target.bindings.alignment);
  FusedGraph graph = [&] {
    const TraceSpan span(device, "fuse");
    return fuse(inputs, outputs, target);
  }();
  const auto others = std::ranges::stable_partition(graph.kernels, std::not_fn(is_hoisted));
  std::vector<FusedKernel> fused(std::make_move_iterator(others.begin()), std::make_move_iterator(others.end()));
  graph.kernels.erase(others.begin(), others.end());
  memory_ = plan_memory(graph, static_cast<int>(inputs.size()), target.bindings);
  std::ranges::move(graph.kernels, std::back_inserter(fused));
  for (const int output : graph.outputs) outputs_.push_back(memory_.residences[output]);
  for (const Node& input : inputs) {
    if (is_steady(input)) steady_inputs_.push_back(id_of(input));
  }

  std::vector<LocalKernel> kernels;
  kernels.reserve(fused.size());
  for (const FusedKernel& each : fused) {
    if (!each.exchange) kernels.emplace_back(each.pipeline, target.bindings);
  }
  const auto compiled = compile_all(kernels, device, target);
  const int64_t temporaries = memory_.arena_bytes;  // they last for one step, so all steps put them here
  Packed packed;
  size_t next = 0;
  for (const FusedKernel& each : fused) {
    if (each.exchange) {
      add_exchange(each);
    } else {
      add_step(each, kernels[next], compiled[next], temporaries, packed);
      ++next;
    }
  }
  form_stretches();
  outdate_idle_memory(queue_);
}

Residence Plan::new_kept(const Node& buffer, Step& writer) {
  kept_bytes_.push_back(size_in_bytes(buffer));
  return {Residence::Kind::kKept, writer.keeps.emplace_back(std::ssize(kept_bytes_) - 1)};
}

void Plan::add_step(const FusedKernel& fused, const LocalKernel& local,
                    const std::shared_ptr<const CompiledKernel>& compiled, int64_t temporaries, Packed& packed) {
  Step step{compiled, compiled->launches, {}, local.arguments};
  step.provenance = fused.provenance;
  for (const Node& write : find_all(fused.pipeline.roots(), Op::kStore)) {
    if (!is_steady(write[0])) continue;
    Residence& residence = memory_.residences[id_of(write[0])];
    if (residence.kind != Residence::Kind::kKept) residence = new_kept(write[0], step);
  }
  for (size_t i = 0; i < local.buffers.size(); ++i)
    step.buffers.emplace_back(memory_.residences[local.buffers[i]]).offset += local.offsets[i];
  for (const Node& temporary : compiled->temporaries) {
    step.buffers.push_back({Residence::Kind::kArena, 0, temporaries});
    if (!is_steady(temporary)) temporaries += round_up(size_in_bytes(temporary), alignment_);
  }
  memory_.arena_bytes = std::max(memory_.arena_bytes, temporaries);
  for (const CompiledKernel::Launch& each : compiled->launches) {
    if (each.hoisted) hoist_packing(step, *each.hoisted, packed);
  }
  if (fused.fault) step.fault = memory_.residences[*fused.fault].offset;
  (is_hoisted(fused) ? hoisted_ : steps_).push_back(std::move(step));
}

void Plan::add_exchange(const FusedKernel& fused) {
  const auto is_start = [](const Step& step) { return step.exchange && !step.exchange->waits; };
  Step step{.compiled = {},
            .launches = {},
            .buffers = {memory_.residences[id_of(fused.pipeline.stages[0].stores[0][0])]},
            .exchange = fused.exchange};
  if (is_start(step)) {
    const auto before = std::find_if(steps_.rbegin(), steps_.rend(), is_start);
    if (before != steps_.rend()) before->ends_bucket = before->exchange->how.bucket != step.exchange->how.bucket;
    step.ends_bucket = true;
  }
  steps_.push_back(std::move(step));
}

/// Takes the first launch out of `step`. Steps that use the same weights, as a recurrent net's do, share it.
void Plan::hoist_packing(Step& step, const CompiledKernel::Packing& packing, Packed& packed) {
  Step ahead{step.compiled, step.launches.first(1), std::vector<Residence>(step.buffers.size())};
  ahead.provenance = step.provenance;
  step.launches = step.launches.subspan(1);
  std::string key = packing.recipe;
  for (const int source : packing.sources) {
    const auto& [kind, which, offset] = ahead.buffers[source] = step.buffers[source];
    key += fmt::format(" {}:{}:{}", static_cast<int>(kind), which, offset);
  }
  const auto [entry, is_new] = packed.try_emplace(std::move(key));
  if (is_new) {
    const Nodes& temporaries = step.compiled->temporaries;
    entry->second = ahead.buffers[packing.target] =
        new_kept(*std::ranges::find(temporaries, packing.target, id_of), ahead);
    hoisted_.push_back(std::move(ahead));
  }
  step.buffers[packing.target] = entry->second;
}

void Plan::form_stretches() {
  int64_t work = 0;
  for (const Step& step : steps_) {
    const bool pauses = queue_ == nullptr && work >= kInstructionsBetweenInterrupts;
    if (pauses) work = 0;
    const auto is_alone = [](const Step& each) { return each.fault || each.exchange; };
    if (pauses || stretches_.empty() || is_alone(step) || is_alone(stretches_.back().steps[0])) {
      const Queue::Guard guard = queue_ != nullptr ? queue_->lock() : Queue::Guard();
      stretches_.push_back({{&step, 0}, pauses, queue_ != nullptr ? queue_->new_replay() : std::make_unique<Replay>()});
    }
    if (step.fault) unchecked_stretches_ = stretches_.size();
    std::span<const Step>& steps = stretches_.back().steps;
    steps = {steps.data(), &step + 1};
    for (const CompiledKernel::Launch& each : step.launches) {
      ++launches_;
      work += each.cost.instructions + 4 * each.cost.bytes;
      if (each.varying) continue;
      cost_.flops += each.cost.flops;
      cost_.bytes += each.cost.bytes;
    }
  }
}

std::shared_ptr<const Plan::Kept> Plan::refresh_kept(const std::vector<Input>& inputs, const Buffer& arena) const {
  if (hoisted_.empty()) return nullptr;
  std::unique_lock lock(global_mutex(Lock::kPlans));
  std::shared_ptr<const Kept> old = kept_;
  lock.unlock();
  const auto has_changed = [&](int input) {
    return !old || inputs[input].buffer->is_shared() || inputs[input].buffer->version() != old->versions[input];
  };
  if (old && std::ranges::none_of(steady_inputs_, has_changed)) return old;

  Kept kept = old ? *old : Kept{std::vector<uint64_t>(inputs.size()), Buffers(kept_bytes_.size())};
  std::vector<bool> changed(inputs.size());
  for (const int input : steady_inputs_) {
    kept.versions[input] = inputs[input].buffer->version();  // first, since another thread may renew it meanwhile
    changed[input] = has_changed(input);
  }
  std::vector<bool> stale(kept_bytes_.size(), !old);
  const auto is_new = [&](const Residence& each) {
    return each.kind == Residence::Kind::kInput ? changed[each.which]
                                                : each.kind == Residence::Kind::kKept && stale[each.which];
  };
  for (const Step& step : hoisted_) {
    if (std::ranges::none_of(step.buffers, is_new)) continue;
    for (const int64_t which : step.keeps) {
      kept.buffers[which] = std::make_shared<Buffer>(kept_bytes_[which], queue_);
      stale[which] = true;
    }
    std::vector<Address> addresses;
    for (const auto& [kind, which, offset] : step.buffers) {
      const Buffer& holder = kind == Residence::Kind::kInput
                                 ? *inputs[which].buffer
                                 : (kind == Residence::Kind::kKept ? *kept.buffers[which] : arena);
      addresses.push_back(holder.address(offset));
    }
    Replay once;
    launch({&step, 1}, addresses.data(), nullptr, once);
    totals().kernels += std::ssize(step.launches);
  }
  auto fresh = std::make_shared<const Kept>(std::move(kept));
  lock.lock();
  old = std::exchange(kept_, fresh);
  lock.unlock();
  return fresh;
}

std::vector<std::shared_ptr<Buffer>> Plan::obtain_owned(std::vector<Input>& inputs,
                                                        std::vector<bool>& taken_over) const {
  std::vector<std::shared_ptr<Buffer>> owned;
  owned.reserve(memory_.owned.size());
  for (const OwnedMemory& memory : memory_.owned) {
    const auto spare = std::ranges::find_if(memory.replaces, [&](int input) { return inputs[input].expendable; });
    taken_over.push_back(spare != memory.replaces.end());
    if (taken_over.back()) {
      inputs[*spare].expendable = false;
      inputs[*spare].buffer->renew_version();
      owned.push_back(inputs[*spare].buffer);
      continue;
    }
    owned.push_back(std::make_shared<Buffer>(memory.bytes, queue_));
    if (memory.starts_as) {
      owned.back()->copy_from(*inputs[*memory.starts_as].buffer, memory.bytes);
      ++totals().copies;
    }
  }
  return owned;
}

void Plan::launch(std::span<const Step> steps, const Address* addresses, const uint64_t* words, Replay& replay) const {
  const bool is_timed = settings().debug >= kTimingLevel || settings().viz != 0;
  std::vector<Call> calls;
  calls.reserve(steps.size());
  for (const Step& step : steps) {
    for (const CompiledKernel::Launch& each : step.launches) {
      const Call call{each.program.get(), addresses, words};
      const Cost cost = each.varying ? each.varying->at(words) : each.cost;
      if (each.varying) add_to_totals(cost);
      if (is_timed) {
        launch_timed(device_, step, each, call, cost);
      } else {
        calls.push_back(call);
      }
    }
    addresses += step.buffers.size();
    words += step.arguments.size();
  }
  const Queue::Guard guard = queue_ != nullptr ? queue_->lock() : Queue::Guard();
  if (!calls.empty()) replay.launch(calls);
  if (queue_ != nullptr) queue_->flush();
}

Plan::Buffers Plan::run(std::vector<Input> inputs, std::span<const uint64_t> arguments, Overwrite& overwrite,
                        Communicator* circle) const {
  for (Input& input : inputs) {
    if (input.buffer->queue() != queue_) input = {input.buffer->copy_to(queue_)};
  }
  const Buffer arena(memory_.arena_bytes, queue_);
  const std::shared_ptr<const Kept> kept = refresh_kept(inputs, arena);
  std::vector<bool> taken_over;
  const std::vector<std::shared_ptr<Buffer>> owned = obtain_owned(inputs, taken_over);
  const auto holder = [&](const Residence& residence) -> const std::shared_ptr<Buffer>& {
    if (residence.kind == Residence::Kind::kKept) return kept->buffers[residence.which];
    return residence.kind == Residence::Kind::kInput ? inputs[residence.which].buffer : owned[residence.which];
  };
  std::vector<std::shared_ptr<Buffer>> outputs(outputs_.size());
  std::ranges::transform(outputs_, outputs.begin(), [&](const Residence& residence) {
    const std::shared_ptr<Buffer>& buffer = holder(residence);
    return buffer->is_owned() ? buffer : buffer->copy();
  });

  std::vector<Address> addresses;
  std::vector<uint64_t> words;
  Traffic traffic(circle, queue_);
  bool is_overwriting = false;
  if (circle != nullptr && unchecked_stretches_ == 0) circle->declare_safe();
  for (const Stretch& stretch : stretches_) {
    if (stretch.follows_long_work && circle == nullptr) check_interrupt();
    addresses.clear();
    words.clear();
    for (const Step& step : stretch.steps) {
      for (const Residence& each : step.buffers) {
        addresses.push_back((each.kind == Residence::Kind::kArena ? arena : *holder(each)).address(each.offset));
        if (each.kind != Residence::Kind::kOwned || !taken_over[each.which] || std::exchange(is_overwriting, true))
          continue;
        if (circle != nullptr) circle->await_safety();
        overwrite.begin();
      }
      for (const int argument : step.arguments) words.push_back(arguments[argument]);
    }
    if (stretch.steps[0].exchange) {
      traffic.take(stretch.steps[0], addresses[0]);
      continue;
    }
    const std::optional<int64_t>& check = stretch.steps[0].fault;
    std::array<int64_t, 2> fault{};
    if (check) arena.write(std::as_bytes(std::span(fault)), *check);
    launch(stretch.steps, addresses.data(), words.data(), *stretch.replay);
    if (check) arena.read(std::as_writable_bytes(std::span(fault)), *check);
    if (fault[1] != 0) fail<IndexError>("index {} is out of range for an axis of size {}", fault[0], fault[1] - 1);
    if (circle != nullptr && &stretch + 1 == stretches_.data() + unchecked_stretches_) circle->declare_safe();
  }
  for (size_t i = 0; i < owned.size(); ++i) {
    if (taken_over[i]) owned[i]->renew_version();
  }
  totals().kernels += launches_;
  add_to_totals(cost_);
  totals().copies += memory_.copies;
  return outputs;
}

}  // namespace gradine::internal
