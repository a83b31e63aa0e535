// A compiled graph: launches, and the memory that they use. It holds no data, so any thread may run it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/compile.h"
#include "runtime/memory_plan.h"
#include "support/fork_safe_mutex.h"

namespace gradine::internal {

class Plan {
 public:
  struct Input {
    std::shared_ptr<Buffer> buffer;
    bool expendable = false;  // nothing will read it after the run, which may write over it
  };

  /// `inputs` and `outputs` are as for fuse().
  Plan(const Nodes& inputs, const Nodes& outputs, const Device& device);

  /// Gives the outputs. If it throws, no input has changed. It begins `overwrite` before it writes over an input,
  /// and the caller keeps that until the outputs are in their places.
  std::vector<std::shared_ptr<Buffer>> run(std::vector<Input> inputs, std::span<const uint64_t> arguments,
                                           Overwrite& overwrite) const;

  int64_t steps() const { return std::ssize(steps_); }

 private:
  struct Step {
    std::shared_ptr<const CompiledKernel> compiled;
    std::vector<Residence> buffers;
    std::vector<int> arguments;
    std::optional<int64_t> fault;    // an offset in the arena
    bool follows_long_work = false;  // so that it is worth looking for an interrupt
  };

  /// `taken_over` says for each whether it is an input's memory.
  std::vector<std::shared_ptr<Buffer>> obtain_owned(std::vector<Input>& inputs, std::vector<bool>& taken_over) const;
  void launch(const Step& step, void* const* buffers, const uint64_t* arguments) const;

  const Device& device_;
  MemoryPlan memory_;
  std::vector<Step> steps_;
  std::vector<Residence> outputs_;
  Cost cost_;
  int64_t launches_ = 0;
};

}  // namespace gradine::internal
