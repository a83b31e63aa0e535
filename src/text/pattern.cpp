#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <memory>

#include "io/display.h"
#include "support/fail.h"
#include "text/unicode.h"

namespace gradine::internal {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string explain(int error) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

/// PCRE2's `\s` also matches U+180E, which Unicode and the authors of tokenisers do not count as a space.
std::string with_unicode_spaces(std::string_view expression) {
  const std::string spaces = R"(\t-\r\x{85}\p{Z})";
  std::string result;
  bool in_class = false;
  while (!expression.empty()) {
    const std::string_view item = expression.substr(0, expression.front() == '\\' ? 2 : 1);
    expression.remove_prefix(item.size());
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == "\\s") {
      result += in_class ? spaces : "[" + spaces + "]";
    } else if (item == "\\S" && !in_class) {
      result += "[^" + spaces + "]";
    } else {
      result += item;
    }
  }
  return result;
}

std::vector<Match> find_all(const pcre2_code& code, std::string_view text) {
  const Owned<pcre2_match_data> found(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const Owned<pcre2_match_context> limits(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!found || !limits) throw std::bad_alloc();
  // Real patterns step back over a run of spaces a few times. One that does much more would never end.
  pcre2_set_match_limit(limits.get(), std::min<size_t>(100'000 + 16 * text.size(), UINT32_MAX));

  std::vector<Match> matches;
  for (size_t at = 0; !text.empty();) {
    const int status = pcre2_match(&code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK, found.get(), limits.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail<ValueError>("the tokeniser's regular expression failed: {}", explain(status));
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(found.get());
    if (ends[0] < at || ends[1] < ends[0]) fail<ValueError>("the tokeniser's regular expression matched backwards");
    if (matches.empty() || ends[1] > matches.back().end) matches.push_back({ends[0], ends[1]});
    if (ends[1] == text.size()) break;
    at = ends[1] + (ends[0] == ends[1] ? character_at(text, ends[1]).size : 0);
  }
  return matches;
}

}  // namespace

TextPattern literal_pattern(std::string sought) {
  return [sought = std::move(sought)](std::string_view text) {
    std::vector<Match> matches;
    for (size_t at = 0; !sought.empty() && (at = text.find(sought, at)) != std::string::npos; at += sought.size())
      matches.push_back({at, at + sought.size()});
    return matches;
  };
}

TextPattern regex_pattern(std::string_view expression) {
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  const std::string source = with_unicode_spaces(expression);
  int error = 0;
  PCRE2_SIZE place = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), kOptions, &error, &place, nullptr),
      pcre2_code_free);
  if (!code) fail<ValueError>("the regular expression {} is not supported: {}", quoted(expression), explain(error));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // where that fails, matching is only slower
  return [code](std::string_view text) { return find_all(*code, text); };
}

TextPattern character_pattern(bool (*is_sought)(char32_t)) {
  return [is_sought](std::string_view text) {
    std::vector<Match> matches;
    for_each_character(text, [&](char32_t code, std::string_view bytes) {
      const size_t at = bytes.data() - text.data();
      if (is_sought(code)) matches.push_back({at, at + bytes.size()});
    });
    return matches;
  };
}

TextPattern read_pattern(const Json& description) {
  if (description.find("Regex") != nullptr) return regex_pattern(description.get<std::string>("Regex"));
  return literal_pattern(description.get<std::string>("String"));
}

std::string replaced(std::string_view text, const TextPattern& pattern, std::string_view replacement) {
  std::string result;
  size_t at = 0;
  for (const Match& match : pattern(text)) {
    result.append(text.substr(at, match.begin - at)).append(replacement);
    at = match.end;
  }
  result += text.substr(at);
  return result;
}

}  // namespace gradine::internal
