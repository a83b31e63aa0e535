// Text to token ids and back.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gradine {

namespace internal {
struct TokenizerParts;
}

/// A turn of a chat. The usual roles are "system", "user" and "assistant".
struct Message {
  std::string role, content;
};

/// Byte-level BPE, SentencePiece's BPE, or WordPiece. Copies share one vocabulary, and any thread may use them.
class Tokenizer {
 public:
  /// From a model's name or folder, or from a GGUF file, a tokenizer.json, a tokenizer.model, a vocab.json or a
  /// vocab.txt.
  explicit Tokenizer(const std::string& model);

  /// `text` is UTF-8. With `add_special`, the model's own marks go around it, such as BOS, or [CLS] and [SEP].
  /// A special token that is spelled out in the text always becomes its id.
  std::vector<int32_t> encode(std::string_view text, bool add_special = true) const;
  /// Bytes that are not UTF-8 become U+FFFD.
  std::string decode(std::span<const int32_t> ids, bool skip_special = false) const;

  /// One more than the largest id.
  int32_t size() const;
  /// The id of a token as the vocabulary spells it.
  std::optional<int32_t> id(std::string_view token) const;
  /// The token that begins a text, whether or not `encode` adds it.
  std::optional<int32_t> bos() const;
  /// The tokens that end a text or a turn of a chat.
  std::vector<int32_t> end_tokens() const;

  /// The chat in the model's own template, up to where the assistant's answer begins. It has the model's marks in it
  /// already, so encode it without `add_special`.
  std::string chat_prompt(const std::vector<Message>& messages) const;

 private:
  friend class TextStream;
  std::shared_ptr<const internal::TokenizerParts> parts_;
};

/// Gives text as tokens arrive, always in whole UTF-8 characters. Special tokens and ids beyond the vocabulary give
/// none.
class TextStream {
 public:
  /// The text continues `prompt`, so that a space between the two is not lost.
  explicit TextStream(const Tokenizer& tokenizer, std::span<const int32_t> prompt = {});

  std::string push(int32_t id);
  /// U+FFFD if the last character is incomplete. The next `push` begins a new text.
  std::string finish();

 private:
  std::shared_ptr<const internal::TokenizerParts> parts_;
  std::optional<int32_t> previous_;
  std::string held_;
};

}  // namespace gradine
