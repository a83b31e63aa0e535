#include "net/words.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "support/environment.h"

namespace gradine::internal {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) return std::nullopt;
  return number;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool is_switched_on(const std::string& variable) {
  const std::string value = lower_case(environment_variable(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

}  // namespace gradine::internal
