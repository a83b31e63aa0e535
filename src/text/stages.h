// The stages around a tokeniser's model. Each is built from its description in the language of tokenizer.json, in which
// the readers of the other formats also say what they need. Null describes a stage that does nothing.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/json.h"

namespace gradine::internal {

using Normalizer = std::function<std::string(std::string_view text)>;
Normalizer read_normalizer(const Json& description);

struct Piece {
  std::string_view text;  // never empty
  bool is_first;          // it begins the whole text
};
using TakePiece = std::function<void(Piece)>;
/// Splits text into the words that the model sees one at a time.
using PreTokenizer = std::function<void(Piece, const TakePiece&)>;
PreTokenizer read_pre_tokenizer(const Json& description);

// What the families of byte-level tokenisers take as words.
inline constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kLlama3Words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                                 R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen2Words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                                R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// What to do about bytes that are not UTF-8. A stream keeps them, as the next token may complete their character.
enum class BrokenBytes : uint8_t { kReplace, kKeep };
using TokenDecoder = std::function<std::string(std::vector<std::string> tokens, BrokenBytes)>;
TokenDecoder read_decoder(const Json& description);

// What the stages share.

/// The steps in order, with each "Sequence" opened; `key` names its list.
std::vector<const Json*> steps_of(const Json& description, std::string_view key);
/// A string that a step puts into text, which must be short.
std::string insertion(const Json& step, std::string_view key);
/// Refuses steps that feed on each other until the text fills the memory.
void check_growth(size_t original, size_t grown);
/// "always", "first" or "never", for a "Metaspace" step.
std::string prepend_scheme(const Json& step);
[[noreturn]] void refuse_step(std::string_view stage, std::string_view type);

}  // namespace gradine::internal
