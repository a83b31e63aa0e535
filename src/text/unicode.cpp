#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/fail.h"

namespace gradine::internal {
namespace {

using State = Character::State;

bool within(char32_t code, char32_t first, char32_t last) { return code >= first && code <= last; }

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// utf8proc would do this by a bubble sort, which takes quadratic time over a long run of marks.
void order_marks(std::vector<int32_t>& codes) {
  for (auto first = codes.begin(); first != codes.end();) {
    const auto last = std::find_if(first, codes.end(), [](int32_t code) { return combining_class(code) == 0; });
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, combining_class);
    first = last == first ? last + 1 : last;
  }
}

}  // namespace

Character non_ascii_at(std::string_view text, size_t at) {
  const auto lead = static_cast<uint8_t>(text[at]);
  if (lead < 0xC2 || lead > 0xF4) return {kReplacement, 1, State::kBroken};
  const uint8_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> size);
  for (uint8_t taken = 1; taken < size; ++taken, low = 0x80, high = 0xBF) {
    if (at + taken == text.size()) return {kReplacement, taken, State::kCutShort};
    const auto byte = static_cast<uint8_t>(text[at + taken]);
    if (byte < low || byte > high) return {kReplacement, taken, State::kBroken};
    code = code << 6 | (byte & 0x3F);
  }
  return {code, size};
}

Character character_before(std::string_view text, size_t end) {
  size_t at = end - 1;
  while (at > 0 && end - at < 4 && is_continuation(text[at])) --at;
  const Character character = character_at(text.substr(0, end), at);
  return at + character.size == end ? character : Character{kReplacement, 1, State::kBroken};
}

size_t count_characters(std::string_view text) { return text.size() - std::ranges::count_if(text, is_continuation); }

void append_non_ascii(std::string& text, char32_t code) {
  uint8_t bytes[4];
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code), bytes);
  text.append(reinterpret_cast<const char*>(bytes), size);
}

size_t valid_prefix(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    const Character character = character_at(bytes, at);
    if (character.state != State::kWhole) break;
    at += character.size;
  }
  return at;
}

void check_utf8(std::string_view bytes, std::string_view what) {
  if (const size_t at = valid_prefix(bytes); at < bytes.size())
    fail<ValueError>("{} is not UTF-8: see 0x{:02x} at byte {}", what, static_cast<uint8_t>(bytes[at]), at);
}

std::string repaired(std::string_view bytes) {
  std::string text;
  for_each_character(bytes, [&](char32_t code, std::string_view) { append(text, code); });
  return text;
}

size_t incomplete_suffix(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const Character last = character_before(bytes, bytes.size());
  return last.state == State::kCutShort ? last.size : 0;
}

bool is_space(char32_t code) {
  if (code < 0x80) return code == ' ' || within(code, '\t', '\r');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_punctuation(char32_t code) {
  if (code >= 0x80) return in_categories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
  return within(code, '!', '/') || within(code, ':', '@') || within(code, '[', '`') || within(code, '{', '~');
}

bool is_number(char32_t code) {
  return code < 0x80 ? within(code, '0', '9') : in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_mark(char32_t code) { return code >= 0x80 && in_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME); }

bool is_nonspacing_mark(char32_t code) {
  return code >= 0x80 && in_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN);
}

bool is_control(char32_t code) {
  return code < 0x7F ? code < ' ' : in_categories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_word(char32_t code) {
  const bool is_joiner = within(code, 0x200C, 0x200D);
  const bool is_enclosed_letter = within(code, 0x24B6, 0x24E9) || within(code, 0x1F130, 0x1F149) ||
                                  within(code, 0x1F150, 0x1F169) || within(code, 0x1F170, 0x1F189);
  return is_joiner || is_enclosed_letter || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         in_categories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC);
}

size_t find_text(std::string_view text, std::string_view sought) {
  if (text.empty() || sought.size() <= 1) return text.find(sought);
  const void* found = memmem(text.data(), text.size(), sought.data(), sought.size());
  return found == nullptr ? std::string::npos : static_cast<const char*>(found) - text.data();
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = find_text(text, from)) != std::string::npos; text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  result += text;
  return result;
}

std::string lowercase(std::string_view text) {
  constexpr char32_t kDottedCapitalI = 0x130;  // the only letter whose lower case is two characters
  std::string result;
  result.reserve(text.size());
  for_each_character(text, [&](char32_t code, std::string_view) {
    if (code < 0x80) return append(result, within(code, 'A', 'Z') ? code + ('a' - 'A') : code);
    append(result, utf8proc_tolower(static_cast<int32_t>(code)));
    if (code == kDottedCapitalI) append(result, 0x307);
  });
  return result;
}

std::string uppercase(std::string_view text) {
  std::string result;
  for_each_character(text, [&](char32_t code, std::string_view) {
    if (code == U'ß') {
      result += "SS";
    } else {
      append(result, utf8proc_toupper(static_cast<int32_t>(code)));
    }
  });
  return result;
}

std::string normal_form(std::string_view text, NormalForm form) {
  constexpr int kLongestDecomposition = 18;
  constexpr char32_t kJungseongOYae = 0x11A7;  // which utf8proc 2.8 drops if it sees it after a Hangul syllable
  const bool composes = form == NormalForm::kNfc || form == NormalForm::kNfkc;
  const auto decomposition =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form >= NormalForm::kNfkd ? UTF8PROC_COMPAT : 0));
  const auto composition = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);

  std::string result;
  result.reserve(text.size());
  std::vector<int32_t> run;  // nothing in it combines with what came before it
  const auto flush = [&] {
    order_marks(run);
    if (composes) run.resize(utf8proc_normalize_utf32(run.data(), std::ssize(run), composition));
    for (const int32_t code : run) append(result, code);
    run.clear();
  };
  for_each_character(text, [&](char32_t code, std::string_view bytes) {
    if (!run.empty() && (code < 0x80 || code == kJungseongOYae)) flush();
    if (code < 0x80 && (bytes.end() == text.end() || static_cast<uint8_t>(*bytes.end()) < 0x80))
      return append(result, code);
    int32_t parts[kLongestDecomposition];
    const auto count =
        utf8proc_decompose_char(static_cast<int32_t>(code), parts, kLongestDecomposition, decomposition, nullptr);
    run.insert(run.end(), parts, parts + count);
  });
  flush();
  return result;
}

}  // namespace gradine::internal
