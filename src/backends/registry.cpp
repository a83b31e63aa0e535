// The one list of back ends, and of the languages that they write.
#include <string_view>
#include <vector>

#include "backends/amd/amd_device.h"
#include "backends/amd/renderers.h"
#include "backends/cpu/cpu_device.h"
#include "backends/cpu/mock_cpu.h"
#include "backends/cuda/cuda_device.h"
#include "backends/hexagon/hexagon.h"
#include "backends/interp/interpreter.h"
#include "backends/metal/metal.h"
#include "backends/null/null_device.h"
#include "backends/opencl/opencl_device.h"
#include "backends/vulkan/toolchain.h"
#include "backends/vulkan/vulkan_device.h"
#include "backends/webgpu/webgpu_device.h"
#include "backends/webgpu/wgsl.h"
#include "runtime/device.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

using Options = std::span<const std::string>;

/// For a back end whose devices are hardware, which it finds by number.
template <auto open>
constexpr Backend numbered(std::string_view name, bool may_be_gpu) {
  return {name, [](Options options) { return open(options, 0); }, may_be_gpu, open};
}

/// For one that makes a new device each time that it is asked.
template <auto open>
constexpr Backend repeatable(std::string_view name) {
  const auto open_another = [](Options options, int number) {
    constexpr int kMost = 64;
    if (number >= kMost) fail<ValueError>("there is no device of number {}: this kind has 0 to {}", number, kMost - 1);
    return open(options);
  };
  return {name, open, false, open_another};
}

Toolchain hip_toolchain(std::string_view architecture) { return amd_toolchain(kAmdHip, architecture); }

Toolchain rdna3_toolchain(std::string_view architecture) { return amd_toolchain(kAmdRdna3, architecture); }
Toolchain exact_toolchain(std::string_view architecture) { return amd_toolchain(kAmdRdna3Exact, architecture); }

/// LLVM writes for CPUs, which are the default, and for AMD's GPUs.
Toolchain any_llvm_toolchain(std::string_view architecture) {
  if (is_amd_architecture(architecture)) return amd_toolchain(kAmdLlvm, architecture);
  try {
    return llvm_toolchain(architecture);
  } catch (const ValueError& unknown) {
    fail<ValueError>("{}; LLVM also writes for AMD's {}", unknown.what(), amd_architecture_names());
  }
}

}  // namespace

std::span<const Backend> backends() {
  static constexpr Backend kBackends[] = {
      repeatable<open_cpu>("CPU"),
      numbered<open_cuda>("CUDA", true),
      numbered<open_vulkan>("VULKAN", true),
      numbered<open_opencl>("CL", true),
      numbered<open_webgpu>("WEBGPU", true),
      {"AMD", open_amd, true, open_another_amd},
      repeatable<open_interpreter>("INTERP"),
      repeatable<open_interpreter>("PYTHON"),
      repeatable<open_null>("NULL"),
      {"METAL", open_metal},
      {"DSP", open_dsp},
      repeatable<open_mock_cpu>("MOCK+CPU"),
      numbered<open_mock_cuda>("MOCK+CUDA", false),
      {"MOCK+AMD", open_mock_amd, false, open_another_mock_amd},
      repeatable<open_mock_metal>("MOCK+METAL"),
      repeatable<open_mock_dsp>("MOCK+DSP"),
  };
  return kBackends;
}

std::span<const Language> languages() {
  static const std::vector<Language> kLanguages = {
      {"X86", x86_toolchain},           {"LLVM", any_llvm_toolchain},   {"C", c_toolchain},
      {"OPENCL", opencl_toolchain},     {"WGSL", wgsl_toolchain},       {"SPIRV", spirv_toolchain},
      {"CUDA", cuda_c_toolchain},       {"PTX", ptx_toolchain},         {"HIP", hip_toolchain},
      {"MSL", metal_toolchain},         {"HEXAGON", hexagon_toolchain}, {"RDNA3", rdna3_toolchain},
      {"RDNA3-EXACT", exact_toolchain},
  };
  return kLanguages;
}

}  // namespace gradine::internal
