#include "backends/opencl/opencl_hardware.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <functional>
#include <vector>

#include "backends/host_caches.h"
#include "backends/numbering.h"
#include "codegen/decompose.h"
#include "support/fail.h"
#include "support/thread_pool.h"

namespace gradine::internal {
namespace {

/// Zero if the device does not say.
template <class T>
T query(cl_device_id device, cl_device_info name) {
  T value{};
  opencl().GetDeviceInfo(device, name, sizeof(value), &value, nullptr);
  return value;
}

template <class Handle, class Getter>
std::string query_text(Getter get, Handle handle, cl_uint name) {
  size_t size = 0;
  if (get(handle, name, 0, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  get(handle, name, size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

/// The handles that `get` lists. A driver that fails has none.
template <class Handle, class Getter>
std::vector<Handle> list_handles(const Getter& get) {
  cl_uint count = 0;
  if (get(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Handle> handles(count);
  return get(count, handles.data(), nullptr) == CL_SUCCESS ? handles : std::vector<Handle>{};
}

bool is_usable(cl_device_id device) {
  std::pair<int, int> version;
  const std::string text = query_text(opencl().GetDeviceInfo, device, CL_DEVICE_VERSION);
  return std::sscanf(text.c_str(), "OpenCL %d.%d", &version.first, &version.second) == 2 &&
         version >= std::pair(1, 2) && query<cl_bool>(device, CL_DEVICE_AVAILABLE) != 0 &&
         query<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) != 0 &&
         query<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE) != 0;
}

OpenClHardware describe(cl_platform_id platform, cl_device_id device) {
  const auto text = [&](cl_device_info name) { return query_text(opencl().GetDeviceInfo, device, name); };
  const auto size = [&](cl_device_info name) { return static_cast<int64_t>(query<size_t>(device, name)); };
  const auto bytes = [&](cl_device_info name) { return static_cast<int64_t>(query<cl_ulong>(device, name)); };
  const auto count = [&](cl_device_info name) { return static_cast<int>(query<cl_uint>(device, name)); };
  const auto has_extension = [&](const char* name) {
    return text(CL_DEVICE_EXTENSIONS).find(name) != std::string::npos;
  };
  // A simulator claims to be of every type.
  const cl_device_type type = query<cl_device_type>(device, CL_DEVICE_TYPE) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU);
  const int lanes = std::min(count(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 16);
  const auto floats = query<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  const size_t first_side = query<std::array<size_t, 16>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0];
  const bool has_images = query<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) != 0;
  return {
      .platform = platform,
      .device = device,
      .description =
          fmt::format("{} ({}, driver {})", text(CL_DEVICE_NAME), text(CL_DEVICE_VERSION), text(CL_DRIVER_VERSION)),
      .is_gpu = type == CL_DEVICE_TYPE_GPU,
      .is_discrete = query<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) == 0,
      .cpu_lanes = type == CL_DEVICE_TYPE_CPU && lanes >= 4 ? lanes : 0,
      .is_pocl = query_text(opencl().GetPlatformInfo, platform, CL_PLATFORM_NAME) == "Portable Computing Language",
      .compute_units = std::max(count(CL_DEVICE_MAX_COMPUTE_UNITS), 1),
      .workers = static_cast<int>(std::min<int64_t>(size(CL_DEVICE_MAX_WORK_GROUP_SIZE), first_side)),
      .local_bytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE),
      .memory_bytes = bytes(CL_DEVICE_GLOBAL_MEM_SIZE),
      .buffer_bytes = bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .parameter_bytes = size(CL_DEVICE_MAX_PARAMETER_SIZE),
      .image_side = has_images ? std::min(size(CL_DEVICE_IMAGE2D_MAX_WIDTH), size(CL_DEVICE_IMAGE2D_MAX_HEIGHT)) : 0,
      .images = count(CL_DEVICE_MAX_READ_IMAGE_ARGS),
      .has_fma = (floats & CL_FP_FMA) != 0,
      .divides_exactly = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      .has_float64 = has_extension("cl_khr_fp64"),
      .has_int64 = text(CL_DEVICE_PROFILE) == "FULL_PROFILE" || has_extension("cles_khr_int64"),
  };
}

Target shape_for_cpu(const OpenClHardware& hardware) {
  const auto [l1_bytes, l2_bytes] = host_caches();
  return {.vector_bytes = 4 * hardware.cpu_lanes,
          .vector_registers = hardware.cpu_lanes == 16 ? 32 : 16,
          .threads = std::min(hardware.compute_units, thread_count()),
          .l1_bytes = l1_bytes,
          .l2_bytes = l2_bytes,
          .decomposed = decomposable_ops().set(static_cast<size_t>(Op::kRem))};
}

Target shape_for_gpu(const OpenClHardware& hardware) {
  // A device's own limits hold only for its lightest kernels, and drivers keep some local memory for themselves.
  constexpr int kMostWorkers = 256;
  constexpr int64_t kMostSharedBytes = 32 << 10;
  constexpr int64_t kBusyWorkersInUnit = 1024;
  Target target = gpu_target({
      .workers = static_cast<int>(std::bit_floor<unsigned>(std::clamp(hardware.workers, 1, kMostWorkers))),
      .shared_bytes = std::min(hardware.local_bytes, kMostSharedBytes),
      .busy_workers = kBusyWorkersInUnit * hardware.compute_units,
  });
  target.bindings.alignment = 16;
  return target;
}

}  // namespace

OpenClHardware find_opencl_hardware(int number) {
  const auto rank = [](const OpenClHardware& hardware) { return hardware.is_gpu ? 1 + int{hardware.is_discrete} : 0; };
  std::vector<OpenClHardware> all;
  for (cl_platform_id platform : list_handles<cl_platform_id>(opencl().GetPlatformIDs)) {
    const auto get_devices = [&](cl_uint size, cl_device_id* devices, cl_uint* count) {
      return opencl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, size, devices, count);
    };
    for (cl_device_id device : list_handles<cl_device_id>(get_devices)) {
      if (is_usable(device)) all.push_back(describe(platform, device));
    }
  }
  if (all.empty())
    fail("there is no device with OpenCL 1.2 or later: install your GPU's OpenCL driver, or pocl-opencl-icd");
  require_device_number("CL", number, std::ssize(all));
  std::ranges::stable_sort(all, std::greater(), rank);
  return all[number];
}

Target opencl_target(const OpenClHardware& hardware) {
  Target target = hardware.cpu_lanes != 0 ? shape_for_cpu(hardware) : shape_for_gpu(hardware);
  target.has_fma = hardware.has_fma;
  target.converts_float16 = true;
  // On vectors, PoCL's pow and fmod can be wrong or never return, depending on what the other lanes hold.
  target.has_libm = hardware.cpu_lanes == 0;
  target.has_float64 = hardware.has_float64;
  target.has_int64 = hardware.has_int64;
  BindingLimits& bindings = target.bindings;
  bindings.count = static_cast<int>((hardware.parameter_bytes - kOpenClReservedBytes) / kOpenClBindingBytes);
  bindings.bytes = hardware.buffer_bytes;
  // Any of a kernel's buffers may turn out to be an image.
  constexpr int kEnoughImages = 32;
  if (target.groups && hardware.images >= kEnoughImages) {
    bindings.image_side = hardware.image_side;
    bindings.count = std::min(bindings.count, hardware.images);
  }
  return target;
}

}  // namespace gradine::internal
