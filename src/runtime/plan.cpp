#include "runtime/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "gradine/context.h"
#include "ir/verify.h"
#include "runtime/counters.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

constexpr int kTimingLevel = 2;
constexpr int kScheduleLevel = 3;
/// Some milliseconds of work. Looking for an interrupt may mean waiting for an interpreter's lock.
constexpr int64_t kInstructionsBetweenInterrupts = 1 << 30;

void report(const Device& device, const CompiledKernel::Launch& launch, int64_t nanoseconds) {
  const auto per_nanosecond = [&](int64_t count) {
    return static_cast<double>(count) / static_cast<double>(std::max<int64_t>(nanoseconds, 1));
  };
  fmt::print(stderr, "{:<6} {:<40} {:>10.1f} us {:>8.1f} GFLOP/s {:>7.1f} GB/s  {}\n", device.name(), launch.name,
             static_cast<double>(nanoseconds) / 1e3, per_nanosecond(launch.cost.flops),
             per_nanosecond(launch.cost.bytes), settings().debug >= kScheduleLevel ? launch.schedule : "");
}

}  // namespace

Plan::Plan(const Nodes& inputs, const Nodes& outputs, const Device& device) : device_(device) {
  if (settings().verify) verify(outputs, kTensorGraph);
  FusedGraph graph = fuse(inputs, outputs);
  memory_ = plan_memory(graph, static_cast<int>(inputs.size()));
  for (const int output : graph.outputs) outputs_.push_back(memory_.residences[output]);

  std::vector<LocalKernel> kernels;
  kernels.reserve(graph.kernels.size());
  for (const FusedKernel& fused : graph.kernels) kernels.emplace_back(fused.kernel);
  const auto compiled = compile_all(kernels, device);
  const int64_t temporaries = memory_.arena_bytes;  // they last for one step, so all steps put them here
  int64_t work = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    Step& step = steps_.emplace_back(Step{compiled[i], {}, kernels[i].arguments, {}});
    for (size_t j = 0; j < kernels[i].buffers.size(); ++j) {
      step.buffers.emplace_back(memory_.residences[kernels[i].buffers[j]]).offset += kernels[i].offsets[j];
    }
    if (const auto& fault = graph.kernels[i].fault) step.fault = memory_.residences[*fault].offset;
    step.follows_long_work = work >= kInstructionsBetweenInterrupts;
    if (step.follows_long_work) work = 0;
    int64_t offset = temporaries;
    for (const int64_t bytes : compiled[i]->temporaries) {
      step.buffers.push_back({Residence::Kind::kArena, 0, offset});
      offset += round_up(bytes, kBufferAlignment);
    }
    memory_.arena_bytes = std::max(memory_.arena_bytes, offset);
    for (const CompiledKernel::Launch& each : compiled[i]->launches) {
      ++launches_;
      work += each.cost.instructions + 4 * each.cost.bytes;
      cost_.flops += each.cost.flops;
      cost_.bytes += each.cost.bytes;
    }
  }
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
      owned.push_back(inputs[*spare].buffer);
      continue;
    }
    owned.push_back(std::make_shared<Buffer>(memory.bytes));
    if (memory.starts_as) {
      std::memcpy(owned.back()->data(), inputs[*memory.starts_as].buffer->data(), memory.bytes);
      ++totals().copies;
    }
  }
  return owned;
}

void Plan::launch(const Step& step, void* const* buffers, const uint64_t* arguments) const {
  for (const CompiledKernel::Launch& each : step.compiled->launches) {
    if (settings().debug < kTimingLevel) {
      each.program->launch(buffers, arguments);
      continue;
    }
    const auto start = std::chrono::steady_clock::now();
    each.program->launch(buffers, arguments);
    const int64_t nanoseconds = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    totals().nanoseconds += nanoseconds;
    report(device_, each, nanoseconds);
  }
}

std::vector<std::shared_ptr<Buffer>> Plan::run(std::vector<Input> inputs, std::span<const uint64_t> arguments,
                                               Overwrite& overwrite) const {
  const Buffer arena(memory_.arena_bytes);
  std::vector<bool> taken_over;
  const std::vector<std::shared_ptr<Buffer>> owned = obtain_owned(inputs, taken_over);
  const auto holder = [&](const Residence& residence) -> const std::shared_ptr<Buffer>& {
    return residence.kind == Residence::Kind::kInput ? inputs[residence.which].buffer : owned[residence.which];
  };
  std::vector<std::shared_ptr<Buffer>> outputs(outputs_.size());
  std::ranges::transform(outputs_, outputs.begin(), [&](const Residence& residence) {
    const std::shared_ptr<Buffer>& buffer = holder(residence);
    return buffer->is_shared() ? buffer->copy() : buffer;
  });

  std::vector<void*> addresses;
  std::vector<uint64_t> words;
  for (const Step& step : steps_) {
    if (step.follows_long_work) check_interrupt();
    addresses.clear();
    words.clear();
    for (const Residence& each : step.buffers) {
      addresses.push_back((each.kind == Residence::Kind::kArena ? arena : *holder(each)).data() + each.offset);
      if (each.kind == Residence::Kind::kOwned && taken_over[each.which]) overwrite.begin();
    }
    for (const int argument : step.arguments) words.push_back(arguments[argument]);
    std::array<int64_t, 2> fault{};
    if (step.fault) std::memcpy(arena.data() + *step.fault, fault.data(), sizeof fault);
    launch(step, addresses.data(), words.data());
    if (step.fault) std::memcpy(fault.data(), arena.data() + *step.fault, sizeof fault);
    if (fault[1] != 0) fail<IndexError>("index {} is out of range for an axis of size {}", fault[0], fault[1] - 1);
  }
  totals().kernels += launches_;
  totals().flops += cost_.flops;
  totals().bytes += cost_.bytes;
  totals().copies += memory_.copies;
  return outputs;
}

}  // namespace gradine::internal
