// The readers of tokenisers' files. `config` is tokenizer_config.json, or null. The caller adds the file's name to
// errors.
#pragma once

#include "io/json.h"
#include "text/parts.h"

namespace gradine::internal {

TokenizerParts read_tokenizer_json(const Json& file);
TokenizerParts read_gguf_tokenizer(const Json& metadata);
/// tokenizer.model
TokenizerParts read_sentencepiece(std::string_view file, const Json& config);
/// vocab.txt
TokenizerParts read_word_list(std::string_view file, const Json& config);
/// vocab.json and merges.txt
TokenizerParts read_vocabulary_and_merges(const Json& vocabulary, std::string_view merges, const Json& config);

// What the readers share.

/// From an object that maps tokens to ids.
SharedVocabulary read_vocabulary(const Json& tokens);
/// From {"content": ..., "special": ..., "lstrip": ...}.
void read_added_token(const Json& description, int64_t id, TokenizerParts& parts);
/// For formats that do not list their added tokens: takes them from the configuration, whose "bos_token" and the like
/// fall back on those of `defaults`.
void add_configured_tokens(const Json& config, const Json& defaults, TokenizerParts& parts);
/// Fills in the roles that the configuration gives, and BOS and EOS by their usual spellings if it is silent.
void assign_roles(const Json& config, TokenizerParts& parts);
/// Whether a token with this spelling ends a text or a turn, in every model that has it.
bool is_end_token(std::string_view token);

/// A stage's description, from a literal.
inline Json described(std::string_view text) { return Json::parse(text, "a built-in description"); }
/// Byte-level words: what each of the regular expressions matches is split off in turn, and then, with `gpt2_words`,
/// what GPT-2's matches.
void use_byte_level(const std::vector<std::string_view>& expressions, bool gpt2_words, TokenizerParts& parts);
/// SentencePiece's spaces and bytes. With `adds_space`, one goes before the text and after each added token.
void use_sentencepiece_spaces(bool adds_space, TokenizerParts& parts);

/// The kinds of token, as both SentencePiece and GGUF number them.
enum class TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

}  // namespace gradine::internal
