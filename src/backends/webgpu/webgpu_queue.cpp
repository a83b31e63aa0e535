#include "backends/webgpu/webgpu_queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <utility>

#include "backends/webgpu/wgsl.h"
#include "gradine/error.h"
#include "support/arithmetic.h"

namespace gradine::internal {
namespace {

using wgpu::api;
using enum wgpu::BufferUsage;

/// Enough to hide the cost of a submission, and few enough that the device starts while a long plan is being encoded.
constexpr int kBatchCommands = 64;
/// The host may be this many submissions ahead, each of which holds some memory.
constexpr size_t kSubmissionsAhead = 32;
constexpr int64_t kKeptBindGroups = 8192;
/// Any one launch's arguments fit.
constexpr int64_t kArgumentBytes = 64 << 10;

/// Transfers go through memory of the library's, and running out of that loses the device. These bound it.
constexpr int64_t kChunkBytes = 16 << 20;
constexpr int64_t kStagedBytes = 64 << 20;

constexpr int64_t kWordBytes = 4;
constexpr uint32_t kStartQuery = 0;
constexpr uint32_t kEndQuery = 1;
using Ticks = std::array<uint64_t, 2>;

}  // namespace

WebgpuQueue::Block::~Block() { api().destroy_buffer(buffer.get()); }

WebgpuQueue::WebgpuQueue(WgpuContext& context)
    : context_(context),
      argument_buffer_(new_buffer(kUniform | kCopyDst, kArgumentBytes)),
      bind_groups_(kKeptBindGroups) {
  if (!context.has_timestamps()) return;
  const wgpu::QuerySetDescriptor descriptor{.type = wgpu::QueryType::kTimestamp, .count = std::tuple_size_v<Ticks>};
  timestamps_ = context.create(api().create_query_set, &descriptor);
  ticks_ = new_buffer(kQueryResolve | kCopySrc, sizeof(Ticks));
}

wgpu::Owned<wgpu::Buffer> WebgpuQueue::new_buffer(wgpu::BufferUsage usage, int64_t bytes) {
  const wgpu::BufferDescriptor descriptor{.usage = usage, .size = static_cast<uint64_t>(bytes)};
  return context_.create(api().create_buffer, &descriptor);
}

void* WebgpuQueue::allocate(int64_t bytes) {
  if (static_cast<uint64_t>(bytes) > context_.limits().max_buffer_size) return nullptr;
  const auto attempt = [&]() -> Block* {
    try {
      return new Block{new_buffer(kStorage | kCopySrc | kCopyDst, bytes), ++blocks_made_};
    } catch (const MemoryError&) {
      return nullptr;
    }
  };
  if (Block* block = attempt()) return block;
  finish();  // which frees the released blocks that queued work was using
  return attempt();
}

void WebgpuQueue::release(void* block) noexcept {
  std::unique_ptr<Block> owned(static_cast<Block*>(block));
  if (owned->batch == batch_) released_.push_back(std::move(owned));
}

wgpu::Buffer* WebgpuQueue::use(Address address) const {
  auto* block = static_cast<Block*>(address.block);
  block->batch = batch_;
  return block->buffer.get();
}

void WebgpuQueue::write(Address to, std::span<const std::byte> bytes) {
  const auto* block = static_cast<const Block*>(to.block);
  // A write comes before all the commands of its batch.
  if (block->batch == batch_) flush();
  for (int64_t done = 0; done < std::ssize(bytes);) {
    if (staged_bytes_ >= kStagedBytes) finish();
    const int64_t left = std::ssize(bytes) - done;
    const int64_t size = std::clamp(left / kWordBytes * kWordBytes, kWordBytes, kChunkBytes);
    uint32_t last_word = 0;
    const void* source = left < kWordBytes ? std::memcpy(&last_word, &bytes[done], left) : &bytes[done];
    api().write_buffer(context_.queue(), block->buffer.get(), to.offset + done, source, size);
    context_.check();
    has_writes_ = true;
    // A small write takes a whole page.
    staged_bytes_ += round_up(size, 4096);
    done += size;
  }
}

wgpu::Buffer* WebgpuQueue::readback(int64_t bytes) {
  if (readback_bytes_ < bytes) {
    const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
    readback_ = new_buffer(kMapRead | kCopyDst, size);
    readback_bytes_ = size;
  }
  return readback_.get();
}

void WebgpuQueue::read(std::span<std::byte> bytes, Address from) {
  if (bytes.empty()) return finish();
  for (int64_t done = 0; done < std::ssize(bytes); done += kChunkBytes) {
    const std::span chunk = bytes.subspan(done, std::min(std::ssize(bytes) - done, kChunkBytes));
    const int64_t size = round_up(std::ssize(chunk), kWordBytes);
    wgpu::Buffer* const target = readback(size);
    api().copy_buffer(encoder(), use(from), from.offset + done, target, 0, size);
    flush();
    context_.read(chunk, target);
  }
  submissions_.clear();
  staged_bytes_ = 0;
}

void WebgpuQueue::copy(Address to, Address from, int64_t bytes) {
  if (bytes == 0) return;
  api().copy_buffer(encoder(), use(from), from.offset, use(to), to.offset, round_up(bytes, kWordBytes));
  count_command();
}

wgpu::BindGroup* WebgpuQueue::bind_group(const WebgpuKernel& kernel, const Address* buffers) {
  std::vector<uint64_t> identity = {kernel.serial};
  for (const auto& operand : kernel.operands) {
    identity.push_back(static_cast<const Block*>(buffers[operand.id].block)->serial);
    identity.push_back(buffers[operand.id].offset);
  }
  const std::string_view key(reinterpret_cast<const char*>(identity.data()), std::span(identity).size_bytes());
  if (const auto* kept = bind_groups_.find(key)) return kept->get();

  std::vector<wgpu::BindGroupEntry> entries;
  const auto add = [&](wgpu::Buffer* buffer, uint64_t offset, uint64_t size) {
    entries.push_back(
        {.binding = static_cast<uint32_t>(entries.size()), .buffer = buffer, .offset = offset, .size = size});
  };
  add(argument_buffer_.get(), 0, wgsl_argument_bytes(kernel.words));
  for (const auto& [id, bytes] : kernel.operands)
    add(static_cast<const Block*>(buffers[id].block)->buffer.get(), buffers[id].offset, bytes);
  const wgpu::BindGroupDescriptor descriptor{
      .layout = kernel.layout.get(), .entry_count = entries.size(), .entries = entries.data()};
  bind_groups_.put(std::string(key), context_.create(api().create_bind_group, &descriptor));
  return bind_groups_.find(key)->get();
}

uint32_t WebgpuQueue::add_arguments(std::span<const int> words, const uint64_t* arguments) {
  // Such a kernel needs only a zero, with which the buffer always begins.
  if (words.empty()) return 0;
  const auto next_offset = [&] {
    return round_up(std::ssize(arguments_) * kWordBytes, context_.limits().min_uniform_buffer_offset_alignment);
  };
  if (next_offset() + wgsl_argument_bytes(words) > kArgumentBytes) flush();
  const int64_t offset = next_offset();
  arguments_.resize(offset / kWordBytes);
  std::ranges::copy(wgsl_arguments(words, arguments), std::back_inserter(arguments_));
  return offset;
}

void WebgpuQueue::dispatch(const WebgpuKernel& kernel, const Address* buffers, const uint64_t* arguments) {
  wgpu::BindGroup* const group = bind_group(kernel, buffers);
  const uint32_t offset = add_arguments(kernel.words, arguments);
  for (const auto& operand : kernel.operands) use(buffers[operand.id]);
  api().set_pipeline(pass(), kernel.pipeline.get());
  api().set_bind_group(pass(), 0, group, 1, &offset);
  api().dispatch(pass(), kernel.grid[0], kernel.grid[1], 1);
  count_command();
}

wgpu::CommandEncoder* WebgpuQueue::encoder() {
  end_pass();
  if (!encoder_) encoder_ = context_.create<wgpu::CommandEncoder, void>(api().create_encoder, nullptr);
  return encoder_.get();
}

wgpu::ComputePassEncoder* WebgpuQueue::pass() {
  if (pass_) return pass_.get();
  // The first timed pass notes its start and each one its end, so the last submission's latency is not counted.
  const wgpu::ComputePassTimestampWrites writes{
      timestamps_.get(), clock_ == Clock::kArmed ? kStartQuery : wgpu::kQuerySetIndexUndefined, kEndQuery};
  const wgpu::ComputePassDescriptor descriptor{.timestamp_writes = clock_ == Clock::kIdle ? nullptr : &writes};
  pass_.reset(api().begin_pass(encoder(), &descriptor));
  if (clock_ == Clock::kArmed) clock_ = Clock::kRunning;
  return pass_.get();
}

void WebgpuQueue::end_pass() {
  if (pass_) api().end_pass(pass_.get());
  pass_.reset();
}

void WebgpuQueue::count_command() {
  context_.check_commands();
  if (++commands_ >= kBatchCommands) flush();
}

void WebgpuQueue::flush() {
  if (!encoder_ && !has_writes_) return;
  if (!arguments_.empty()) {
    api().write_buffer(context_.queue(), argument_buffer_.get(), 0, arguments_.data(), arguments_.size() * kWordBytes);
  }
  const wgpu::Owned<wgpu::CommandBuffer> commands(encoder_ ? api().finish_encoder(encoder(), nullptr) : nullptr);
  ++batch_;
  commands_ = 0;
  has_writes_ = false;
  encoder_.reset();
  arguments_.clear();
  submissions_.push_back(context_.submit(commands.get()));
  released_.clear();
  if (submissions_.size() > kSubmissionsAhead) {
    context_.wait(&submissions_.front());
    submissions_.pop_front();
  }
}

void WebgpuQueue::finish() {
  flush();
  context_.wait();
  submissions_.clear();
  staged_bytes_ = 0;
}

double WebgpuQueue::time(const std::function<void()>& work) {
  if (!timestamps_ || clock_ != Clock::kIdle) return time_by_host(work);
  double seconds_by_host = 0;
  clock_ = Clock::kArmed;
  try {
    seconds_by_host = time_by_host(work);
  } catch (...) {
    clock_ = Clock::kIdle;
    throw;
  }
  if (std::exchange(clock_, Clock::kIdle) != Clock::kRunning) return seconds_by_host;
  Ticks ticks{};
  wgpu::Buffer* const target = readback(sizeof ticks);
  api().resolve_query_set(encoder(), timestamps_.get(), 0, ticks.size(), ticks_.get(), 0);
  api().copy_buffer(encoder(), ticks_.get(), 0, target, 0, sizeof ticks);
  flush();
  context_.read(std::as_writable_bytes(std::span(ticks)), target);
  // The counter may have wrapped or been reset, and too long a time misleads a search less than too short a one.
  if (ticks[kEndQuery] < ticks[kStartQuery]) return seconds_by_host;
  return static_cast<double>(ticks[kEndQuery] - ticks[kStartQuery]) * api().get_timestamp_period(context_.queue()) *
         1e-9;
}

}  // namespace gradine::internal
