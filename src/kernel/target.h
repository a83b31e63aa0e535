// What the compiler knows of a device. Passes ask this and never name one.
#pragma once

#include <bitset>
#include <cstdint>

#include "ir/op.h"

namespace gradine::internal {

struct Target {
  int vector_bytes = 0;  // 0 for a device that is best left unscheduled
  int vector_registers = 16;
  int threads = 1;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 256 << 10;
  /// What a rewrite into more kernels must save, to be worth compiling them.
  int64_t least_gain_cycles = 200'000;
  bool has_fma = false;
  /// Whether masking single lanes of a load or a store costs next to nothing.
  bool masks_lanes = false;
  /// Whether it computes with float16, bfloat16 and fp8 itself.
  bool has_narrow_floats = false;
  /// Otherwise, whether it at least has instructions for casts between float16 and float32.
  bool converts_float16 = false;
  /// Whether it wants integer division by a constant turned into multiplication. LLVM does that itself.
  bool divides_slowly = false;
  /// The ops, by number, that it wants rewritten into simpler ones.
  std::bitset<kOpCount> decomposed;
};

}  // namespace gradine::internal
