// Settings, devices, the JIT and export.
#include <memory>
#include <variant>

#include "bindings/caller.h"
#include "bindings/define.h"
#include "gradine/context.h"
#include "gradine/device.h"
#include "gradine/export.h"
#include "gradine/jit.h"

namespace gradine::bindings {
namespace {

using internal::Jit;

SettingValue parse_setting(nb::handle value) {
  if (value.is_none() || PyUnicode_Check(value.ptr())) return from_python<std::string>(value);
  if (PyIndex_Check(value.ptr()) != 0) return from_python<int64_t>(value);
  return from_python<DType>(value);
}

/// Changes the calling thread's settings for good. Python's scopes need not nest as C++'s do, and it also has plain
/// assignments such as `Tensor.training = True`, so the package restores the old values itself.
void change_settings(const std::vector<std::pair<std::string, nb::handle>>& given) {
  std::vector<Setting> changes;
  for (const auto& [name, value] : given) changes.push_back({name, parse_setting(value)});
  alignas(Context) std::byte never_destroyed[sizeof(Context)];
  static_cast<void>(new (never_destroyed) Context(changes));
}

nb::object read_setting(std::string_view name) {
  return std::visit([](const auto& value) { return to_python(value); }, setting(name));
}

nb::object read_counters() {
  const Counters now = counters();
  nb::dict values;
  values["kernel_count"] = now.kernels;
  values["compiled"] = now.compiled;
  values["global_ops"] = now.flops;
  values["global_mem"] = now.bytes;
  values["copies"] = now.copies;
  values["mem_used"] = now.memory;
  values["mem_peak"] = now.peak_memory;
  values["exchanged"] = now.exchanged;
  values["time_sum_s"] = now.seconds;
  return values;
}

// In Python, flattened values are (tensors, sizes, text).

Jit::Values parse_values(nb::handle given) {
  Jit::Values values;
  parse_fields(given, values.tensors, values.dims, values.rest);
  return values;
}

nb::object values_to_python(const Jit::Values& values) {
  return nb::make_tuple(to_python(values.tensors), to_python(values.dims), to_python(values.rest));
}

/// It may be called without the GIL.
auto as_body(nb::handle body) {
  return [body](const Jit::Values& stand_ins) {
    const nb::gil_scoped_acquire acquired;
    return parse_values(body(values_to_python(stand_ins)));
  };
}

nb::object call_jit(const Jit& jit, nb::handle given, nb::handle body) {
  const Jit::Values arguments = parse_values(given);
  return values_to_python(run(Gil::kRelease, [&] { return jit.call(arguments, as_body(body)); }));
}

void export_as(internal::ExportForm form, nb::handle given, nb::handle body, const std::string& folder,
               const ExportOptions& options) {
  const Jit::Values examples = parse_values(given);
  run(Gil::kRelease, [&] { internal::export_flat(form, examples, as_body(body), folder, options); });
}

void export_to_c(nb::handle given, nb::handle body, const std::string& folder, const std::string& name,
                 const std::string& arch, int64_t threads) {
  export_as(internal::ExportForm::kC, given, body, folder, {name, arch, threads});
}

void export_to_webgpu(nb::handle given, nb::handle body, const std::string& folder, const std::string& name) {
  export_as(internal::ExportForm::kWebgpu, given, body, folder, {.name = name});
}

}  // namespace

void bind_runtime(nb::module_& module) {
  define(module, "change_settings", change_settings);
  define(module, "setting", read_setting);
  define(module, "default_device", default_device);
  define(module, "synchronize", synchronize, Gil::kRelease);
  define(module, "counters", read_counters);
  define(module, "reset_counters", reset_counters);
  nb::class_<Jit>(module, "Jit").def(nb::init<>()).def("call", call_jit, nb::call_guard<CallerScope>());
  define(module, "export_c", export_to_c);
  define(module, "export_webgpu", export_to_webgpu);
}

}  // namespace gradine::bindings
