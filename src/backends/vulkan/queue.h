// The VULKAN device's queue: work is recorded into one batch while those before it run.
#pragma once

#include <deque>

#include "backends/vulkan/batch.h"
#include "runtime/queue.h"

namespace gradine::internal {

/// On a GPU that only compiles, its blocks have no memory, it drops all work, and a read throws.
class VulkanQueue : public Queue {
 public:
  explicit VulkanQueue(const VulkanGpu& gpu);

  void write(Address to, std::span<const std::byte> bytes) override;
  void read(std::span<std::byte> bytes, Address from) override;
  void copy(Address to, Address from, int64_t bytes) override;
  /// As Program::launch.
  void launch(const std::shared_ptr<const VulkanPipeline>& pipeline, const Address* buffers, const uint64_t* arguments);

  void flush() override;
  void finish() override;
  double time(const std::function<void()>& work) override;

 private:
  void* allocate(int64_t bytes) override;
  void release(void* block) noexcept override;

  /// The batch that is being recorded, with room for a command.
  VulkanBatch& batch(int64_t staged_bytes = 0);
  void retire_oldest();
  /// If `step` throws, work has been lost, and so the queue throws the same from then on.
  void without_fail(const std::function<void()>& step);

  const VulkanGpu& gpu_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VulkanHeap heap_;
  VulkanImages images_;
  std::unique_ptr<VulkanBatch> recording_;
  std::deque<std::unique_ptr<VulkanBatch>> submitted_;  // oldest first
  std::vector<std::unique_ptr<VulkanBatch>> idle_;
  std::string failure_;
};

}  // namespace gradine::internal
