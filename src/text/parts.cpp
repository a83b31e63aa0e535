#include "text/parts.h"

#include <algorithm>

#include "support/fail.h"
#include "text/unicode.h"

namespace gradine::internal {

void TokenizerParts::add_token(std::string_view token, int64_t id, TokenOptions options) {
  added.add(token, id);
  options.matching.id = static_cast<int32_t>(id);
  if (options.special) special.insert(options.matching.id);
  if (options.normalized) {
    normalized_tokens.add(normalize(token), options.matching);
  } else {
    raw_tokens.add(token, options.matching);
  }
}

std::vector<int32_t> TokenizerParts::encode(std::string_view text, bool add_special) const {
  check_utf8(text, "encode: the text");
  std::vector<int32_t> ids;
  if (add_special) ids = prefix;
  const TakePiece encode_word = [&](Piece word) { model(word.text, ids); };
  raw_tokens.split(text, ids, [&](std::string_view raw) {
    const std::string normalized = normalize(raw);
    normalized_tokens.split(normalized, ids, [&](std::string_view stretch) {
      split({stretch, raw.data() == text.data() && stretch.data() == normalized.data()}, encode_word);
    });
  });
  if (add_special) ids.insert(ids.end(), suffix.begin(), suffix.end());
  return ids;
}

int32_t TokenizerParts::size() const { return std::max(vocabulary->size(), added.size()); }

std::optional<int32_t> TokenizerParts::id(std::string_view token) const {
  const std::optional<int32_t> found = added.id(token);
  return found ? found : vocabulary->id(token);
}

std::string_view TokenizerParts::token(int32_t id) const {
  const std::string_view found = added.token(id);
  return found.empty() ? vocabulary->token(id) : found;
}

void TokenizerParts::append_role(const std::string& role, std::vector<int32_t>& ids) const {
  if (const auto found = roles.find(role); found != roles.end()) ids.push_back(found->second);
}

int32_t TokenizerParts::checked(int64_t id, std::string_view what) const {
  if (id < 0 || id >= size()) fail<ValueError>("{} is {}, and the vocabulary has {} tokens", what, id, size());
  return static_cast<int32_t>(id);
}

}  // namespace gradine::internal
