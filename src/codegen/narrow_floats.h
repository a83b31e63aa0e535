// float16, bfloat16 and fp8 for targets that have only float32 and integers.
#pragma once

#include "kernel/kernel.h"

namespace gradine::internal {

/// The same kernel without narrow floats. Their buffers and arguments hold the encoded bits, as uint16 or uint8. Each
/// op is done in float32 and rounded as ir/evaluate.h says, and a reduction is rounded once, at its end. What is only
/// copied, selected or bitcast keeps its bits, a NaN's payload included.
///
/// If the target converts float16, that dtype remains between a cast from or to float32 and a bitcast or a second cast.
Kernel emulate_narrow_floats(const Kernel& kernel, const Target& target);

}  // namespace gradine::internal
