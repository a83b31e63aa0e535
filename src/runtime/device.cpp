#include "runtime/device.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <map>

#include "gradine/context.h"
#include "gradine/device.h"
#include "kernel/matrix_unit.h"
#include "runtime/device_set.h"
#include "support/fail.h"
#include "support/fork_safe_mutex.h"
#include "support/timing.h"
#include "support/words.h"

namespace gradine {
namespace internal {
namespace {

/// It comes after the kind, or last, as in f"{Device.DEFAULT}:1", where it wins over the other.
int take_number(std::vector<std::string>& fields) {
  const auto take = [&](size_t place) -> std::optional<int> {
    if (place == 0 || place >= fields.size()) return std::nullopt;
    const std::string& field = fields[place];
    int number = 0;
    const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), number);
    if (error != std::errc() || end != field.data() + field.size() || number < 0) return std::nullopt;
    fields.erase(fields.begin() + static_cast<ptrdiff_t>(place));
    return number;
  };
  const std::optional<int> last = take(fields.size() - 1);
  return last.value_or(take(1).value_or(0));
}

std::unique_ptr<Device> open_device(std::string_view spec) {
  std::vector<std::string> fields(1);
  for (const unsigned char letter : spec) {
    if (letter == ':') {
      fields.emplace_back();
    } else {
      fields.back() += static_cast<char>(std::toupper(letter));
    }
  }
  const int number = take_number(fields);
  if (fields.size() > 3)
    fail<ValueError>("a device is DEVICE[:NUMBER][:RENDERER[:ARCH]], so '{}' is one part too many", fields[3]);
  const std::span<const std::string> options = std::span(fields).subspan(1);
  std::vector<std::string_view> known;
  for (const Backend& backend : backends()) {
    known.push_back(backend.name);
    if (backend.name != fields[0]) continue;
    if (number == 0) return backend.open(options);
    if (backend.open_another == nullptr) fail<ValueError>("there is no device '{}': {} has only one", spec, fields[0]);
    std::unique_ptr<Device> device = backend.open_another(options, number);
    device->set_number(number);
    return device;
  }
  fail<ValueError>("there is no device '{}': the devices are {}", spec, fmt::join(known, ", "));
}

/// Whether the kernel offers a GPU at all. Loading drivers to ask them would slow every start on a machine with none.
bool may_have_gpu() {
  constexpr std::array kNodes{"/dev/nvidiactl", "/dev/dri/renderD128", "/dev/dri/renderD129",
                              "/dev/dxg",       "/dev/kgsl-3d0",       "/dev/mali0"};
  return std::ranges::any_of(kNodes, [](const char* node) { return access(node, R_OK | W_OK) == 0; });
}

class OpenDevices {
 public:
  const std::shared_ptr<Device>& find(std::string_view spec) {
    if (const auto found = by_spec_.find(spec); found != by_spec_.end()) return found->second;
    if (spec.empty()) return by_spec_.emplace(spec, preferred()).first->second;
    const std::shared_ptr<Device> device =
        spec.find(',') == std::string_view::npos ? open_device(spec) : open_set(spec);
    const std::shared_ptr<Device> first = by_spec_.emplace(device->name(), device).first->second;
    return by_spec_.emplace(spec, first).first->second;
  }

  std::string name_with(const Queue& queue) const {
    for (const auto& [spec, device] : by_spec_) {
      if (device->queue() == &queue) return device->name();
    }
    return {};
  }

 private:
  std::unique_ptr<Device> open_set(std::string_view spec) {
    std::vector<Device*> members;
    for (size_t start = 0; start <= spec.size();) {
      const size_t end = std::min(spec.find(',', start), spec.size());
      if (end == start) fail<ValueError>("'{}' has an empty name among its devices", spec);
      members.push_back(find(spec.substr(start, end - start)).get());
      start = end + 1;
    }
    return make_device_set(std::move(members));
  }

  std::shared_ptr<Device> preferred() {
    for (const Backend& backend : may_have_gpu() ? backends() : std::span<const Backend>()) {
      try {
        if (backend.may_be_gpu && find(backend.name)->is_real_gpu()) return find(backend.name);
      } catch (const Error&) {  // list_devices() tells why
      }
    }
    return find(backends()[0].name);
  }

  std::map<std::string, std::shared_ptr<Device>, std::less<>> by_spec_;
};

OpenDevices& open_devices() {
  static auto* const opened = new OpenDevices;
  return *opened;
}

}  // namespace

void Device::set_number(int number) {
  name_.insert(std::min(name_.find(':'), name_.size()), fmt::format(":{}", number));
}

std::optional<std::string> disk_path(std::string_view spec) {
  constexpr std::string_view kPrefix = "DISK:";
  if (!equal_but_for_case(spec.substr(0, kPrefix.size()), kPrefix)) return std::nullopt;
  spec.remove_prefix(kPrefix.size());
  return spec.starts_with("shm:") ? "/dev/shm/" + std::string(spec.substr(4)) : std::string(spec);
}

Device& find_device(std::string_view spec) {
  if (spec.empty() || disk_path(spec)) spec = settings().device;
  const std::lock_guard lock(global_mutex(Lock::kDevices));
  return *open_devices().find(spec);
}

std::string name_of_device_with(const Queue& queue) {
  const std::lock_guard lock(global_mutex(Lock::kDevices));
  return open_devices().name_with(queue);
}

Target allowed_target(const Device& device) {
  Target target = device.target();
  if (!settings().image) target.bindings.image_side = 0;
  if (!settings().allow_tf32) std::erase_if(target.matrix_units, [](const MatrixUnit* unit) { return unit->is_tf32; });
  return target;
}

double time_on(const Device& device, const std::function<void()>& work) {
  if (Queue* queue = device.queue()) {
    const Queue::Guard guard = queue->lock();
    return queue->time(work);
  }
  return seconds_taken(work);
}

}  // namespace internal

std::string default_device() { return internal::find_device({}).name(); }

void synchronize(const std::string& device) {
  if (internal::Queue* queue = internal::find_device(device).queue()) {
    const internal::Queue::Guard guard = queue->lock();
    queue->finish();
  }
}

std::vector<DeviceStatus> list_devices() {
  std::vector<DeviceStatus> all;
  for (const internal::Backend& backend : internal::backends()) {
    try {
      const internal::Device& device = internal::find_device(backend.name);
      const bool imitates = backend.may_be_gpu && !device.is_real_gpu();
      if (device.name() == backend.name)
        all.push_back({device.name(), true, device.hardware() + (imitates ? " (not a GPU)" : "")});
    } catch (const Error& error) {
      all.push_back({std::string(backend.name), false, error.what()});
    }
  }
  return all;
}

}  // namespace gradine
