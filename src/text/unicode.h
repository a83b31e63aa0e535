// UTF-8, and the properties of characters that tokenisers ask about. Any bytes may be passed to these functions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gradine::internal {

inline constexpr char32_t kReplacement = 0xFFFD;

struct Character {
  enum class State : uint8_t { kWhole, kBroken, kCutShort };

  char32_t code;  // kReplacement unless it is whole
  uint8_t size;   // in bytes, and at least 1
  State state = State::kWhole;
};

Character non_ascii_at(std::string_view text, size_t at);
inline Character character_at(std::string_view text, size_t at) {
  const auto byte = static_cast<uint8_t>(text[at]);
  return byte < 0x80 ? Character{byte, 1} : non_ascii_at(text, at);
}
inline bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }
/// The character that ends at `end`, which is not 0.
Character character_before(std::string_view text, size_t end);

template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    visit(character.code, text.substr(at, character.size));
    at += character.size;
  }
}
size_t count_characters(std::string_view text);

void append_non_ascii(std::string& text, char32_t code);
inline void append(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  append_non_ascii(text, code);
}

/// How many of the leading bytes are UTF-8.
size_t valid_prefix(std::string_view bytes);
inline bool is_utf8(std::string_view bytes) { return valid_prefix(bytes) == bytes.size(); }
/// A ValueError that begins with `what` and gives the place of the fault.
void check_utf8(std::string_view bytes, std::string_view what);
/// With U+FFFD for each broken character.
std::string repaired(std::string_view bytes);
/// How many bytes at the end begin a character and do not complete it.
size_t incomplete_suffix(std::string_view bytes);

bool is_space(char32_t code);
/// With all of ASCII's symbols.
bool is_punctuation(char32_t code);
bool is_number(char32_t code);
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);
/// A control, format or private-use character.
bool is_control(char32_t code);
/// What `\w` matches in Unicode's regular expressions.
bool is_word(char32_t code);

template <class Goes>
std::string_view without_leading(std::string_view text, const Goes& goes) {
  while (!text.empty() && goes(character_at(text, 0).code)) text.remove_prefix(character_at(text, 0).size);
  return text;
}

template <class Goes>
std::string_view without_trailing(std::string_view text, const Goes& goes) {
  while (!text.empty()) {
    const Character last = character_before(text, text.size());
    if (!goes(last.code)) break;
    text.remove_suffix(last.size);
  }
  return text;
}

/// As `text.find(sought)`, but never in quadratic time.
size_t find_text(std::string_view text, std::string_view sought);
/// `from` is not empty.
std::string replaced(std::string_view text, std::string_view from, std::string_view to);

/// Character by character, with no regard for context.
std::string lowercase(std::string_view text);
std::string uppercase(std::string_view text);

enum class NormalForm : uint8_t { kNfd, kNfc, kNfkd, kNfkc };
std::string normal_form(std::string_view text, NormalForm form);

}  // namespace gradine::internal
