#include "gradine/context.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "support/environment.h"
#include "support/fail.h"
#include "support/words.h"

namespace gradine {
namespace {

using internal::fail;

// Each parse() stores the value and returns true, or leaves the field alone.

bool parse(std::string_view text, int& field) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 0) return false;
  field = value;
  return true;
}

bool parse(std::string_view text, bool& field) {
  int value = 0;
  if (!parse(text, value)) return false;
  field = value != 0;
  return true;
}

bool parse(std::string_view text, DType& field) {
  const std::optional<DType> dtype = parse_dtype(text);
  if (!dtype || !is_float(*dtype)) return false;
  field = *dtype;
  return true;
}

bool parse(std::string_view text, std::optional<DType>& field) {
  DType dtype{};
  if (!text.empty() && !parse(text, dtype)) return false;
  field = text.empty() ? std::nullopt : std::optional(dtype);
  return true;
}

/// Checks the form only: which devices exist is for the runtime to say.
bool parse(std::string_view text, std::string& device) {
  constexpr std::string_view kOtherToolsWords[] = {"true", "false", "yes",   "no",          "y",    "n",         "on",
                                                   "off",  "dev",   "local", "development", "prod", "production"};
  const std::string lower = internal::lower_case(text);
  if (!lower.empty() && (lower[0] < 'a' || lower[0] > 'z')) return false;
  if (lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+:_-.,") != std::string::npos) return false;
  if (std::ranges::count(kOtherToolsWords, lower) != 0) return false;
  device = text;
  return true;
}

template <class Field>
SettingValue value_of(const Field& field) {
  return field;
}

SettingValue value_of(const std::optional<DType>& field) { return field ? SettingValue(*field) : SettingValue(""); }

enum class Spelling : uint8_t { kBareOrPrefixed, kPrefixedOnly };

struct Entry {
  std::string_view name;
  std::string_view expected;
  Spelling spelling;
  bool (*write)(Settings&, std::string_view text);
  SettingValue (*read)(const Settings&);
};

template <auto kField>
constexpr Entry entry(std::string_view name, std::string_view expected, Spelling spelling = Spelling::kBareOrPrefixed) {
  return {name, expected, spelling, [](Settings& to, std::string_view text) { return parse(text, to.*kField); },
          [](const Settings& from) { return value_of(from.*kField); }};
}

constexpr Entry kTable[] = {
    entry<&Settings::device>("DEV", "a device, written [MOCK+]DEVICE[:NUMBER][:RENDERER[:ARCH]]"),
    entry<&Settings::debug>("DEBUG", "a level of 0 or more"),
    entry<&Settings::viz>("VIZ", "a level of 0 or more"),
    entry<&Settings::jit>("JIT", "0 or 1"),
    entry<&Settings::wino>("WINO", "0 or 1"),
    entry<&Settings::int_dot>("INT_DOT", "0 or 1"),
    entry<&Settings::image>("IMAGE", "0 or 1"),
    entry<&Settings::allow_tf32>("ALLOW_TF32", "0 or 1"),
    entry<&Settings::beam>("BEAM", "a width of 0 or more"),
    entry<&Settings::beam_seconds>("BEAM_SECONDS", "a whole number of seconds, or 0 for no limit"),
    entry<&Settings::training>("TRAINING", "0 or 1"),
    entry<&Settings::default_float>("DEFAULT_FLOAT", "a float dtype"),
    entry<&Settings::sum_dtype>("SUM_DTYPE", "a float dtype"),
    entry<&Settings::threads>("THREADS", "a number of threads, or 0 for automatic", Spelling::kPrefixedOnly),
    entry<&Settings::verify>("VERIFY", "0 or 1", Spelling::kPrefixedOnly),
};

const Entry& find_entry(std::string_view name) {
  for (const Entry& entry : kTable) {
    if (entry.name == name) return entry;
  }
  fail<ValueError>("Context: there is no setting '{}'; the settings are {}", name,
                   fmt::join(internal::setting_names(), ", "));
}

std::string to_text(const SettingValue& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  if (const auto* dtype = std::get_if<DType>(&value)) return std::string(name(*dtype));
  return std::get<std::string>(value);
}

const Settings& initial_settings() {
  // Never freed, since a thread may start while the process exits.
  static const Settings* const initial = new Settings(internal::settings_from_environment());
  return *initial;
}

Settings& current_settings() {
  thread_local Settings current = initial_settings();
  return current;
}

}  // namespace

Settings internal::settings_from_environment() {
  Settings result;
  for (const Entry& entry : kTable) {
    const std::string name(entry.name);
    if (const std::string text = environment_variable("GRADINE_" + name); !text.empty()) {
      if (!entry.write(result, text)) fail<ValueError>("GRADINE_{} must be {}, not '{}'", name, entry.expected, text);
    } else if (entry.spelling == Spelling::kBareOrPrefixed) {
      entry.write(result, environment_variable(name));
    }
  }
  return result;
}

const Settings& settings() { return current_settings(); }

SettingValue setting(std::string_view name) { return find_entry(name).read(settings()); }

std::vector<std::string_view> internal::setting_names() {
  std::vector<std::string_view> names;
  for (const Entry& entry : kTable) names.push_back(entry.name);
  return names;
}

Context::Context(std::string_view name, SettingValue value) : Context({Setting{std::string(name), std::move(value)}}) {}

Context::Context(std::initializer_list<Setting> changes) : Context(std::vector<Setting>(changes)) {}

Context::Context(const std::vector<Setting>& changes) {
  Settings changed = settings();
  for (const Setting& change : changes) {
    const Entry& entry = find_entry(change.name);
    const std::string text = to_text(change.value);
    if (!entry.write(changed, text)) {
      fail<ValueError>("Context: {} must be {}, not '{}'", entry.name, entry.expected, text);
    }
  }
  previous_ = std::exchange(current_settings(), std::move(changed));
}

Context::~Context() { current_settings() = std::move(previous_); }

}  // namespace gradine
