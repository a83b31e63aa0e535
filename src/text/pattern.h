// What a tokeniser looks for in text: a string, a regular expression or a kind of character.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/json.h"

namespace gradine::internal {

struct Match {
  size_t begin, end;
};

/// Gives the matches in order. The text must be UTF-8.
using TextPattern = std::function<std::vector<Match>(std::string_view text)>;

TextPattern literal_pattern(std::string sought);
TextPattern regex_pattern(std::string_view expression);
/// Each such character is a match of its own.
TextPattern character_pattern(bool (*is_sought)(char32_t));
/// From {"String": ...} or {"Regex": ...}.
TextPattern read_pattern(const Json& description);

std::string replaced(std::string_view text, const TextPattern& pattern, std::string_view replacement);

}  // namespace gradine::internal
