// The algorithms that turn one word into tokens. None takes more than n log n time in the word's length.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace gradine::internal {

/// Appends the word's tokens to `ids`.
using WordModel = std::function<void(std::string_view word, std::vector<int32_t>& ids)>;
using SharedVocabulary = std::shared_ptr<const Vocabulary>;

struct BpeOptions {
  std::optional<int32_t> unknown;  // without it, a character that has no token is dropped
  bool fuse_unknown = false;       // one unknown token stands for a run of such characters
  bool byte_fallback = false;      // such a character becomes its bytes, if they have tokens
  bool whole_words_first = false;  // a word that is a token is not built up by merges
  std::string continuation;        // comes before every token but a word's first
  std::string word_end;            // comes after a word's last token
};

/// Two tokens that become one.
using Merge = std::pair<std::string_view, std::string_view>;
/// From "left right".
Merge parse_merge(std::string_view line);

/// Byte-pair encoding, in which an earlier merge is made first.
WordModel ranked_bpe(SharedVocabulary vocabulary, const std::vector<Merge>& merges, BpeOptions options);
/// SentencePiece's, in which any two neighbours that spell a token merge, the highest score first.
WordModel scored_bpe(SharedVocabulary vocabulary, std::vector<float> scores, BpeOptions options);

struct WordPieceOptions {
  std::string unknown = "[UNK]";
  std::string continuation = "##";
  int64_t longest_word = 100;  // in characters; a longer one is unknown
};

/// Takes the longest token that fits, again and again.
WordModel word_piece(SharedVocabulary vocabulary, WordPieceOptions options);

}  // namespace gradine::internal
