// Reading the values of headers and of environment variables.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gradine::internal {

std::string lower_case(std::string_view text);
/// Nothing unless `text` is all digits.
std::optional<int64_t> whole_number(std::string_view text);
std::string_view trimmed(std::string_view text);

/// Whether the variable is 1, on, yes or true, in any letter case.
bool is_switched_on(const std::string& variable);

}  // namespace gradine::internal
