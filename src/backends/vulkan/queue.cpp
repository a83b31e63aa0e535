#include "backends/vulkan/queue.h"

#include <algorithm>
#include <set>

#include "support/arithmetic.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

/// The host waits rather than get further ahead of the device.
constexpr size_t kMostSubmitted = 8;
constexpr int64_t kBindingMultiple = 16;

VulkanRange range_at(Address address, int64_t bytes, int64_t skipped = 0) {
  const auto& block = *static_cast<const VulkanRange*>(address.block);
  return {block.buffer, block.offset + address.offset + skipped, bytes};
}

/// A software driver compiles and runs on threads of its own, which would crash if its libraries were taken apart
/// under them. Only a thread's own objects are sure to be destroyed before that begins.
void finish_before_exit(Queue& queue) {
  thread_local struct Unfinished {
    std::set<Queue*> queues;

    ~Unfinished() {
      for (Queue* each : queues) {
        try {
          const Queue::Guard guard = each->lock();
          each->finish();
        } catch (const Error&) {  // the device is lost or another process's, so nothing is running
        }
      }
    }
  } unfinished;
  unfinished.queues.insert(&queue);
}

}  // namespace

VulkanQueue::VulkanQueue(const VulkanGpu& gpu) : gpu_(gpu), heap_(gpu), images_(gpu) {
  gpu.api.vkGetDeviceQueue(gpu.device(), gpu.adapter.queue_family, 0, &queue_);
}

void* VulkanQueue::allocate(int64_t bytes) {
  if (gpu_.only_compiles()) return new VulkanRange();
  for (const bool is_last_try : {false, true}) {
    try {
      return new VulkanRange(heap_.allocate(bytes));
    } catch (const MemoryError&) {
      if (is_last_try) break;
      images_.clear();
      finish();  // queued work holds on to what was released
    }
  }
  return nullptr;
}

void VulkanQueue::release(void* block) noexcept {
  const std::unique_ptr<VulkanRange> range(static_cast<VulkanRange*>(block));
  if (range->buffer) heap_.release(*range);
}

void VulkanQueue::write(Address to, std::span<const std::byte> bytes) {
  if (gpu_.only_compiles()) return;
  for (int64_t done = 0; done < std::ssize(bytes); done += VulkanBatch::kStagingBytes) {
    const int64_t part = std::min(std::ssize(bytes) - done, VulkanBatch::kStagingBytes);
    batch(part).upload(range_at(to, part, done), &bytes[done]);
  }
}

void VulkanQueue::read(std::span<std::byte> bytes, Address from) {
  if (gpu_.only_compiles()) fail("with RADV_FORCE_FAMILY set, VULKAN compiles kernels but cannot run them");
  try {
    for (int64_t done = 0; done < std::ssize(bytes); done += VulkanBatch::kStagingBytes) {
      const int64_t part = std::min(std::ssize(bytes) - done, VulkanBatch::kStagingBytes);
      batch(part).download(&bytes[done], range_at(from, part, done));
    }
    finish();
  } catch (...) {
    if (recording_) recording_->abandon_downloads();
    for (const std::unique_ptr<VulkanBatch>& each : submitted_) each->abandon_downloads();
    throw;
  }
}

void VulkanQueue::copy(Address to, Address from, int64_t bytes) {
  if (bytes > 0 && !gpu_.only_compiles()) batch().copy(range_at(to, bytes), range_at(from, bytes));
}

void VulkanQueue::launch(const std::shared_ptr<const VulkanPipeline>& pipeline, const Address* buffers,
                         const uint64_t* arguments) {
  if (gpu_.only_compiles()) return;
  if (gpu_.adapter.is_software()) finish_before_exit(*this);
  std::vector<VulkanBatch::Operand> operands;
  operands.reserve(pipeline->bindings.size() + 1);
  for (const Memory& memory : pipeline->bindings) {
    const int64_t bytes = std::max(round_up(memory.bytes(), kBindingMultiple), kBindingMultiple);
    const bool is_image = memory.image_width != 0;
    operands.push_back({range_at(buffers[memory.id], bytes),
                        is_image ? images_.find(operands.size(), memory.image_width, memory.image_height) : nullptr});
  }
  const std::vector<uint32_t> words = gather_words(pipeline->words, arguments);
  batch(static_cast<int64_t>(std::span(words).size_bytes())).dispatch(pipeline, std::move(operands), words);
}

VulkanBatch& VulkanQueue::batch(int64_t staged_bytes) {
  if (!failure_.empty()) throw Error(failure_);
  if (recording_ && recording_->has_room(staged_bytes)) return *recording_;
  flush();
  if (submitted_.size() == kMostSubmitted) retire_oldest();
  if (idle_.empty()) idle_.push_back(std::make_unique<VulkanBatch>(gpu_));
  idle_.back()->begin();
  recording_ = std::move(idle_.back());
  idle_.pop_back();
  return *recording_;
}

void VulkanQueue::without_fail(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    failure_ = error.what();
    throw;
  }
}

void VulkanQueue::retire_oldest() {
  without_fail([&] { submitted_.front()->retire(); });
  idle_.push_back(std::move(submitted_.front()));
  submitted_.pop_front();
}

void VulkanQueue::flush() {
  if (!failure_.empty()) throw Error(failure_);
  if (recording_) {
    without_fail([&] { recording_->submit(queue_); });
    submitted_.push_back(std::move(recording_));
  }
  while (!submitted_.empty() && submitted_.front()->is_done()) retire_oldest();
}

void VulkanQueue::finish() {
  flush();
  while (!submitted_.empty()) retire_oldest();
}

double VulkanQueue::time(const std::function<void()>& work) {
  finish();
  const uint32_t bits = gpu_.adapter.timestamp_bits;
  if (bits == 0 || gpu_.only_compiles()) return time_by_host(work);
  const VulkanApi& api = gpu_.api;
  std::array<uint64_t, 2> ticks{};
  const VkQueryPoolCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2};
  const auto times = std::make_shared<const VulkanObject<VkQueryPool>>(
      gpu_.make(api.vkCreateQueryPool, api.vkDestroyQueryPool, info, "make timestamps"));
  batch().stamp(times, 0);
  work();
  batch().stamp(times, 1);
  finish();
  check_vulkan(api.vkGetQueryPoolResults(gpu_.device(), times->get(), 0, 2, sizeof(ticks), ticks.data(),
                                         sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
               "read timestamps");
  const uint64_t elapsed = (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - bits));
  return static_cast<double>(elapsed) * gpu_.adapter.properties.limits.timestampPeriod * 1e-9;
}

}  // namespace gradine::internal
