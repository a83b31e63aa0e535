#include "runtime/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "gradine/context.h"
#include "gradine/device.h"
#include "support/fail.h"
#include "support/fork_safe_mutex.h"

namespace gradine {
namespace internal {
namespace {

std::unique_ptr<Device> open_device(std::string_view spec) {
  std::vector<std::string> fields(1);
  for (const unsigned char letter : spec) {
    if (letter == ':') {
      fields.emplace_back();
    } else {
      fields.back() += static_cast<char>(std::toupper(letter));
    }
  }
  std::vector<std::string_view> known;
  for (const Backend& backend : backends()) {
    if (backend.name == fields[0] || spec.empty()) return backend.open(std::span(fields).subspan(1));
    known.push_back(backend.name);
  }
  fail<ValueError>("there is no device '{}': the devices are {}", spec, fmt::join(known, ", "));
}

}  // namespace

std::optional<std::string> disk_path(std::string_view spec) {
  constexpr std::string_view kPrefix = "DISK:";
  const auto same = [](unsigned char given, char wanted) { return std::toupper(given) == wanted; };
  if (!std::ranges::equal(spec.substr(0, kPrefix.size()), kPrefix, same)) return std::nullopt;
  spec.remove_prefix(kPrefix.size());
  return spec.starts_with("shm:") ? "/dev/shm/" + std::string(spec.substr(4)) : std::string(spec);
}

Device& find_device(std::string_view spec) {
  if (spec.empty() || disk_path(spec)) spec = settings().device;
  static auto* const opened = new std::map<std::string, std::shared_ptr<Device>, std::less<>>;
  const std::lock_guard lock(global_mutex(Lock::kDevices));
  if (const auto found = opened->find(spec); found != opened->end()) return *found->second;
  const std::shared_ptr<Device> device = open_device(spec);
  const std::shared_ptr<Device> first = opened->emplace(device->name(), device).first->second;
  return *opened->emplace(spec, first).first->second;
}

}  // namespace internal

std::string default_device() { return internal::find_device({}).name(); }

// A launch on any of the devices returns when its work is done.
void synchronize(const std::string& device) { internal::find_device(device); }

}  // namespace gradine
