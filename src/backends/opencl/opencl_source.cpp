#include "backends/opencl/opencl_source.h"

#include <fmt/format.h>

#include "codegen/c_family.h"

namespace gradine::internal {
namespace {

// An output may lie over an input of another type. Only vload_half and vstore_half know float16 on every device.
constexpr std::string_view kPreamble = R"(#pragma OPENCL FP_CONTRACT OFF
#define ANY(T) typedef T __attribute__((may_alias)) any_##T;
ANY(char) ANY(uchar) ANY(short) ANY(ushort) ANY(int) ANY(uint) ANY(float)
#if !defined(__EMBEDDED_PROFILE__) || defined(cles_khr_int64)
ANY(long) ANY(ulong)
#endif
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
ANY(double)
#endif
#ifdef __IMAGE_SUPPORT__
__constant sampler_t border = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
#endif
#define UNALIGNED(space, T, pointer) ((space struct __attribute__((packed, may_alias)) { T value; }*)pointer)->value
#define HALF(n) \
  static float##n from_half##n(ushort##n bits) { return vload_half##n(0, (const half*)&bits); } \
  static ushort##n to_half##n(float##n x) { ushort##n bits; vstore_half##n##_rte(x, 0, (half*)&bits); return bits; }
HALF() HALF(2) HALF(4) HALF(8) HALF(16)
)";

Dialect opencl_dialect() {
  return {
      .types = {{DType::kBool, {"bool", ""}},
                {DType::kInt8, {"char", "char"}},
                {DType::kUInt8, {"uchar", "uchar"}},
                {DType::kInt16, {"short", "short"}},
                {DType::kUInt16, {"ushort", "ushort"}},
                {DType::kInt32, {"int", "int"}},
                {DType::kUInt32, {"uint", "uint", "u"}},
                {DType::kInt64, {"long", "long", "l"}},
                {DType::kUInt64, {"ulong", "ulong", "ul"}},
                {DType::kFloat32, {"float", "float", "f"}},
                {DType::kFloat64, {"double", "double"}}},
      .memory_type = "any_$T",
      .global_space = "__global ",
      .shared_space = "__local ",
      .private_space = "__private ",
      .entry = "__kernel __attribute__((reqd_work_group_size($workers, 1, 1))) void $name(\n    $parameters)",
      .buffer_parameter = "__global char* block$position, ulong offset$position",
      .image_parameter = "__read_only image2d_t $name",
      .buffer_statement = "$pointer $name = ($pointer)(block$position + offset$position)",
      .word_parameter = "uint word$number",
      .shared_array = "__local $T $name[$count] __attribute__((aligned(16)))",
      .group = "($T)get_group_id($number)",
      .worker = "($T)get_local_id(0)",
      .barrier = "barrier(CLK_LOCAL_MEM_FENCE)",
      .toggle = "atomic_xor((volatile $spaceuint*)$0, $1)",
      .read_image = "read_imagef($0, border, (int2)($1, $2))",
      .bitcast = "as_$T($0)",
      .widen_float16 = "from_half($0)",
      .narrow_to_float16 = "to_half($0)",
      .function = "$name",
      .pack = "($T)($0)",
      .lane = "$0.s$digit",
      .splat = "($T)($0)",
      .vector_cast = "convert_$T($0)",
      .vector_bitcast = "as_$T($0)",
      .select = "$0 ? $1 : $2",
      .all_lanes = "all($0)",
      .has_vector_functions = true,
  };
}

/// A vector is then also subscripted, which OpenCL C 1.2 lacks and every compiler for a processor allows.
void share_tasks_among_groups(Dialect& dialect, int64_t scratch) {
  dialect.task_loop =
      "for (long task = get_group_id(0) * $countl / get_num_groups(0),\n"
      "     end = (get_group_id(0) + 1) * $countl / get_num_groups(0); task < end; ++task)";
  dialect.group = "($T)task";
  if (scratch != 0) dialect.last_parameters = "__global char* scratch";
  dialect.scratch = fmt::format("scratch + get_group_id(0) * {}l", scratch);
  dialect.load_vector = "UNALIGNED($spaceconst, $T, $0)";
  dialect.store_vector = "UNALIGNED($space, $T, $0) = $1";
}

/// OpenCL has no masked access, but PoCL lets a kernel use the builtins of its Clang.
std::string masked_access([[maybe_unused]] const COperation& access, [[maybe_unused]] const OpenClHardware& hardware) {
#if defined(__x86_64__)
  if (!hardware.is_pocl || access.width > hardware.cpu_lanes || itemsize(access.result) != 4) return {};
  if (access.width == 8) {
    return access.op == Op::kLoad ? "$1 ? as_$T(__builtin_ia32_maskloadps256((const void*)(size_t)$0, $1)) : $2"
                                  : "__builtin_ia32_maskstoreps256((void*)(size_t)$0, $1, as_float8($2))";
  }
  if (access.width == 16) {
    const std::string flags = "__builtin_ia32_cmpd512_mask($1, (int16)0, 4, 0xffff)";  // 4 is "not equal"
    return access.op == Op::kLoad
               ? "as_$T(__builtin_ia32_loadups512_mask((const void*)(size_t)$0, as_float16($2), " + flags + "))"
               : "__builtin_ia32_storeups512_mask((void*)(size_t)$0, as_float16($2), " + flags + ")";
  }
#endif
  return {};
}

std::string special_pattern(const COperation& operation, const OpenClHardware& hardware) {
  if (operation.op == Op::kLoad || operation.op == Op::kStore) return masked_access(operation, hardware);
  if (operation.op == Op::kFma && !hardware.has_fma) return "$0 * $1 + $2";
  if (operation.op != Op::kCast || operation.width == 1) return {};
  if (operation.operand == DType::kFloat16) return "from_half$width($0)";
  return operation.result == DType::kFloat16 ? "to_half$width($0)" : "";
}

}  // namespace

std::string_view opencl_preamble() { return kPreamble; }

bool has_words_in_buffer(const Listing& listing, const OpenClHardware& hardware) {
  return kOpenClReservedBytes + kOpenClBindingBytes * std::ssize(listing.bindings()) + 4 * std::ssize(listing.words) >
         hardware.parameter_bytes;
}

std::string render_opencl(const Listing& listing, const OpenClHardware& hardware) {
  Dialect dialect = opencl_dialect();
  if (hardware.cpu_lanes != 0) share_tasks_among_groups(dialect, scratch_bytes(listing));
  if (!hardware.has_int64) dialect.buffer_parameter = "__global char* block$position, uint offset$position";
  if (has_words_in_buffer(listing, hardware)) {
    dialect.word_parameter = "";
    dialect.words_parameter = "__global const uint* words";
    dialect.word = "words[$number]";
  }
  dialect.special = [&](const COperation& operation) { return special_pattern(operation, hardware); };
  return render_c(listing, dialect, kOpenClKernelName);
}

}  // namespace gradine::internal
