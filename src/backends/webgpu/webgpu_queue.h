// Work for wgpu-native, which is gathered into batches. Each batch is one submission.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "backends/webgpu/wgpu_context.h"
#include "runtime/queue.h"
#include "support/lru_cache.h"

namespace gradine::internal {

/// A compiled kernel, whose bindings are laid out as wgsl.h says.
struct WebgpuKernel {
  struct Operand {
    int id;
    int64_t bytes;
  };

  /// No other kernel ever has it.
  uint64_t serial;
  wgpu::Owned<wgpu::BindGroupLayout> layout;
  wgpu::Owned<wgpu::ComputePipeline> pipeline;
  std::vector<Operand> operands;
  std::vector<int> words;
  std::array<int64_t, 2> grid;
};

class WebgpuQueue : public Queue {
 public:
  explicit WebgpuQueue(WgpuContext& context);

  void dispatch(const WebgpuKernel& kernel, const Address* buffers, const uint64_t* arguments);

  void write(Address to, std::span<const std::byte> bytes) override;
  void read(std::span<std::byte> bytes, Address from) override;
  void copy(Address to, Address from, int64_t bytes) override;
  void flush() override;
  void finish() override;
  double time(const std::function<void()>& work) override;

 private:
  struct Block {
    wgpu::Owned<wgpu::Buffer> buffer;
    /// No other block ever has it.
    uint64_t serial;
    /// The last batch with a command that uses it.
    uint64_t batch = 0;

    /// Frees the memory once the submitted work is done, though cached bind groups still refer to the buffer.
    ~Block();
  };

  enum class Clock : uint8_t { kIdle, kArmed, kRunning };

  void* allocate(int64_t bytes) override;
  void release(void* block) noexcept override;

  wgpu::Owned<wgpu::Buffer> new_buffer(wgpu::BufferUsage usage, int64_t bytes);
  /// The buffer, for a command of the current batch.
  wgpu::Buffer* use(Address address) const;
  wgpu::BindGroup* bind_group(const WebgpuKernel& kernel, const Address* buffers);
  /// Gives their offset in `argument_buffer_`.
  uint32_t add_arguments(std::span<const int> words, const uint64_t* arguments);
  /// Room for `bytes` that the host can read.
  wgpu::Buffer* readback(int64_t bytes);

  /// Outside any pass.
  wgpu::CommandEncoder* encoder();
  wgpu::ComputePassEncoder* pass();
  void end_pass();
  void count_command();

  WgpuContext& context_;
  wgpu::Owned<wgpu::Buffer> argument_buffer_;
  wgpu::Owned<wgpu::Buffer> readback_;
  int64_t readback_bytes_ = 0;
  LruCache<wgpu::Owned<wgpu::BindGroup>> bind_groups_;
  uint64_t blocks_made_ = 0;
  std::deque<uint64_t> submissions_;  // that may still be running, oldest first
  int64_t staged_bytes_ = 0;          // written since the device was last idle

  // The current batch.
  uint64_t batch_ = 1;
  int commands_ = 0;
  bool has_writes_ = false;
  wgpu::Owned<wgpu::CommandEncoder> encoder_;
  wgpu::Owned<wgpu::ComputePassEncoder> pass_;
  std::vector<uint32_t> arguments_;
  std::vector<std::unique_ptr<Block>> released_;  // a command with a destroyed buffer cannot be submitted

  Clock clock_ = Clock::kIdle;
  wgpu::Owned<wgpu::QuerySet> timestamps_;
  wgpu::Owned<wgpu::Buffer> ticks_;
};

}  // namespace gradine::internal
