// A legalised loop nest as the text of an LLVM module. It names no target.
#pragma once

#include <cstdint>
#include <string>

#include "kernel/loop_nest.h"

namespace gradine::internal {

/// Runs the tasks in [begin, end). `scratch` is the calling thread's own, aligned to 64 bytes.
using LlvmKernel = void (*)(void* const* buffers, const uint64_t* arguments, void* scratch, int64_t begin, int64_t end);
constexpr const char* kLlvmKernelName = "kernel";

struct LlvmModule {
  std::string text;
  int64_t scratch_bytes = 0;
};

LlvmModule render_llvm(const LoopNest& nest);

}  // namespace gradine::internal
