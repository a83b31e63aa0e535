// What a tokeniser is made of, whichever format it came from.
#pragma once

#include <map>
#include <set>

#include "text/added_tokens.h"
#include "text/stages.h"
#include "text/word_models.h"

namespace gradine::internal {

struct TokenOptions {
  bool special = true;      // it is not part of the text, and decoding can skip it
  bool normalized = false;  // it is sought in the normalised text
  AddedToken matching;
};

struct TokenizerParts {
  std::string name;  // for messages

  // In the order in which text meets them.
  AddedTokens raw_tokens;
  Normalizer normalize = read_normalizer({});
  AddedTokens normalized_tokens;
  PreTokenizer split = read_pre_tokenizer({});
  WordModel model;
  std::vector<int32_t> prefix, suffix;
  TokenDecoder decoder = read_decoder({});

  SharedVocabulary vocabulary;
  Vocabulary added;
  std::set<int32_t> special;

  /// By names such as "bos_token", which is how a chat template asks for them.
  std::map<std::string, int32_t> roles;
  /// Gives nothing if the model has none. It may download a file, so it waits until it is needed.
  std::function<std::optional<std::string>()> chat_template;

  /// `normalize` must be set first.
  void add_token(std::string_view token, int64_t id, TokenOptions options = {});

  std::vector<int32_t> encode(std::string_view text, bool add_special) const;
  int32_t size() const;
  std::optional<int32_t> id(std::string_view token) const;
  /// Empty if no token has this id.
  std::string_view token(int32_t id) const;
  /// Appends the id of the token that has this role, if one does.
  void append_role(const std::string& role, std::vector<int32_t>& ids) const;
  /// `what` names the id in the error if it is beyond the vocabulary.
  int32_t checked(int64_t id, std::string_view what) const;
};

}  // namespace gradine::internal
