// SentencePiece's tokenizer.model, which is a protocol buffer.
#include <cstring>
#include <utility>

#include "io/source.h"
#include "text/formats.h"
#include "text/unicode.h"

namespace gradine::internal {
namespace {

// The numbers of the fields that matter, message by message.
constexpr uint64_t kPiece = 1, kTrainer = 2, kNormalizer = 3;
constexpr uint64_t kText = 1, kScore = 2, kType = 3;
constexpr uint64_t kModelType = 3, kSpaceIsSuffix = 24, kByteFallback = 35, kBosId = 41, kEosId = 42;
constexpr uint64_t kRuleName = 1, kRules = 2, kAddsSpace = 3, kSqueezesSpaces = 4, kMarksSpaces = 5;

[[noreturn]] void refuse_as_broken() { fail<ValueError>("it is not a SentencePiece model, or it is cut short"); }

class ProtocolMessage {
 public:
  explicit ProtocolMessage(std::string_view bytes) : rest_(bytes) {
    while (!rest_.empty()) {
      const uint64_t key = take_varint();
      Field& field = fields_.emplace_back(Field{key >> 3});
      switch (key & 7) {
        case 0: field.integer = take_varint(); break;
        case 1: field.bytes = take(8); break;
        case 2: field.bytes = take(take_varint()); break;
        case 5: field.bytes = take(4); break;
        default: refuse_as_broken();
      }
    }
  }

  int64_t integer(uint64_t number, int64_t otherwise) const {
    for (const Field& field : fields_) {
      if (field.number == number) otherwise = static_cast<int64_t>(field.integer);
    }
    return otherwise;
  }
  std::vector<std::string_view> repeated(uint64_t number) const {
    std::vector<std::string_view> values;
    for (const Field& field : fields_) {
      if (field.number == number) values.push_back(field.bytes);
    }
    return values;
  }
  std::string_view bytes(uint64_t number) const {
    const std::vector<std::string_view> values = repeated(number);
    return values.empty() ? "" : values.back();
  }
  float real(uint64_t number) const {
    float value = 0;
    if (const std::string_view stored = bytes(number); stored.size() == sizeof value)
      std::memcpy(&value, stored.data(), sizeof value);
    return value;
  }

 private:
  struct Field {
    uint64_t number;
    uint64_t integer = 0;
    std::string_view bytes;
  };

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) refuse_as_broken();
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  uint64_t take_varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1).front());
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    refuse_as_broken();
  }

  std::string_view rest_;
  std::vector<Field> fields_;
};

void check_supported(const ProtocolMessage& trainer, const ProtocolMessage& normalizer) {
  const int64_t type = trainer.integer(kModelType, 1);
  if (type != 2) refuse_step("SentencePiece model type", type == 1 ? "unigram" : type == 3 ? "word" : "char");
  if (!normalizer.bytes(kRules).empty()) refuse_step("SentencePiece normalisation", normalizer.bytes(kRuleName));
  if (trainer.integer(kSpaceIsSuffix, 0) != 0) refuse_step("SentencePiece option", "treat_whitespace_as_suffix");
  if (normalizer.integer(kMarksSpaces, 1) == 0) refuse_step("SentencePiece option", "escape_whitespaces=false");
}

void read_spaces(const ProtocolMessage& normalizer, const Json& config, TokenizerParts& parts) {
  const bool adds_space = normalizer.integer(kAddsSpace, 1) != 0 && config.get<bool>("add_prefix_space", true);
  use_sentencepiece_spaces(adds_space, parts);
  if (adds_space && !config.get<bool>("legacy", true)) {
    parts.normalize = read_normalizer(described(R"({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})"));
    parts.split = read_pre_tokenizer(
        described(R"({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false})"));
  }
  if (normalizer.integer(kSqueezesSpaces, 1) == 0) return;
  const Normalizer squeeze =
      read_normalizer(described(R"({"type": "Replace", "pattern": {"Regex": "\\A +|(?<= ) +"}, "content": ""})"));
  parts.normalize = [squeeze, mark = parts.normalize](std::string_view text) {
    return mark(squeeze(without_trailing(text, [](char32_t code) { return code == ' ' || code == U'▁'; })));
  };
}

}  // namespace

TokenizerParts read_sentencepiece(std::string_view file, const Json& config) {
  const ProtocolMessage model(file);
  if (model.bytes(kPiece).empty() || model.bytes(kTrainer).empty()) refuse_as_broken();
  const ProtocolMessage trainer(model.bytes(kTrainer)), normalizer(model.bytes(kNormalizer));
  check_supported(trainer, normalizer);

  TokenizerParts parts;
  read_spaces(normalizer, config, parts);
  const auto vocabulary = std::make_shared<Vocabulary>();
  parts.vocabulary = vocabulary;
  std::vector<float> scores;
  BpeOptions options{.fuse_unknown = true, .byte_fallback = trainer.integer(kByteFallback, 0) != 0};
  for (const std::string_view bytes : model.repeated(kPiece)) {
    const ProtocolMessage piece(bytes);
    const int32_t id = vocabulary->size();
    const auto type = TokenType(piece.integer(kType, 1));
    vocabulary->add(piece.bytes(kText), id);
    scores.push_back(piece.real(kScore));
    if (type == TokenType::kUnused) fail<ValueError>("pieces of the type UNUSED are not supported");
    if (type == TokenType::kUnknown) options.unknown = parts.roles["unk_token"] = id;
    if (type == TokenType::kUnknown || type == TokenType::kControl) parts.add_token(piece.bytes(kText), id);
    if (type == TokenType::kUserDefined) parts.normalized_tokens.add(piece.bytes(kText), {id});
  }
  parts.model = scored_bpe(vocabulary, std::move(scores), options);

  if (const int64_t id = trainer.integer(kBosId, 1); id >= 0) parts.roles["bos_token"] = parts.checked(id, "bos_id");
  if (const int64_t id = trainer.integer(kEosId, 2); id >= 0) parts.roles["eos_token"] = parts.checked(id, "eos_id");
  add_configured_tokens(config, {}, parts);
  if (config.get<bool>("add_bos_token", true)) parts.append_role("bos_token", parts.prefix);
  if (config.get<bool>("add_eos_token", false)) parts.append_role("eos_token", parts.suffix);
  return parts;
}

}  // namespace gradine::internal
