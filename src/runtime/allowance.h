// Which candidates of a search are worth compiling. Whatever the default needs is always allowed.
#pragma once

#include "runtime/compile.h"

namespace gradine::internal {

class Allowance {
 public:
  /// `lowered` is `usual`'s.
  Allowance(const Pipeline& pipeline, const Strategy& usual, const LoweredKernel& lowered, const Target& target);

  /// Rules out huge unrolls, and float sums so long that they lose accuracy. It is quick.
  bool admits(const Strategy& strategy) const;
  /// Rules out much code, much scratch and large temporaries.
  bool admits(const LoweredKernel& lowered) const;

 private:
  struct ScheduleNeeds {
    double registers = 0;    // for the tile
    double bodies = 0;       // how often the kernel's body is written out
    double longest_sum = 0;  // terms that are added one after the other
    double steps = 0;        // of the innermost loop, in all
  };
  struct CodeNeeds {
    int64_t nodes = 0;
    int64_t scratch_bytes = 0;
    int64_t temporary_bytes = 0;
  };

  ScheduleNeeds needs(const Strategy& strategy) const;
  static CodeNeeds needs(const LoweredKernel& lowered);

  const Pipeline& pipeline_;
  int lanes_;
  ScheduleNeeds most_;
  CodeNeeds most_code_;
};

}  // namespace gradine::internal
