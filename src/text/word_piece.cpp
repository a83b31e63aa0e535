#include <algorithm>
#include <utility>

#include "text/unicode.h"
#include "text/word_models.h"

namespace gradine::internal {
namespace {

/// The longest token that `text` begins with, and its length. It ends between two characters.
std::optional<std::pair<int32_t, size_t>> longest_prefix(const Vocabulary& vocabulary, std::string_view text,
                                                         size_t skipped) {
  for (size_t size = std::min(text.size(), vocabulary.longest()); size > skipped; --size) {
    if (size < text.size() && is_continuation(text[size])) continue;
    if (const std::optional<int32_t> id = vocabulary.id(text.substr(0, size))) return std::pair(*id, size - skipped);
  }
  return std::nullopt;
}

}  // namespace

WordModel word_piece(SharedVocabulary vocabulary, WordPieceOptions options) {
  const int32_t unknown = vocabulary->required_id(options.unknown, "the unknown token");
  return [vocabulary = std::move(vocabulary), options = std::move(options), unknown](std::string_view word,
                                                                                     std::vector<int32_t>& ids) {
    if (std::ssize(word) > options.longest_word && std::cmp_greater(count_characters(word), options.longest_word))
      return ids.push_back(unknown);
    const size_t start = ids.size();
    std::string continued;
    for (size_t at = 0; at < word.size();) {
      if (at > 0) continued.assign(options.continuation).append(word.substr(at, vocabulary->longest() + 1));
      const auto found = at == 0 ? longest_prefix(*vocabulary, word, 0)
                                 : longest_prefix(*vocabulary, continued, options.continuation.size());
      if (!found) {
        ids.resize(start);
        return ids.push_back(unknown);
      }
      ids.push_back(found->first);
      at += found->second;
    }
  };
}

}  // namespace gradine::internal
