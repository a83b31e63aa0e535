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

/// Byte-level BPE, SentencePiece's BPE, or WordPiece. Copies share one vocabulary, and any thread may use them.
class Tokenizer {
 public:
  /// From a model's name or folder, or from a GGUF file, a tokenizer.json or a vocab.txt.
  explicit Tokenizer(const std::string& model);

  /// `text` is UTF-8. With `add_special`, the model's own marks go around it, such as BOS, or [CLS] and [SEP].
  std::vector<int32_t> encode(std::string_view text, bool add_special = true) const;
  std::string decode(std::span<const int32_t> ids, bool skip_special = false) const;

  int32_t size() const;
  /// The id of a token as the vocabulary spells it.
  std::optional<int32_t> id(std::string_view token) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace gradine
