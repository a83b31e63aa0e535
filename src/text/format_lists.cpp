// vocab.txt, and vocab.json with merges.txt. They hold only tokens, so the stages follow from the tokeniser's class.
#include "io/source.h"
#include "text/formats.h"
#include "text/unicode.h"

namespace gradine::internal {
namespace {

constexpr std::string_view kClipWords = R"('s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+)";

std::vector<std::string_view> lines_of(std::string_view text, std::string_view what) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  check_utf8(text, what);
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines.push_back(without_trailing(line, is_space));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

/// Such as "Bert", for "BertTokenizerFast". Empty if the configuration does not say.
std::string family_of(const Json& config) {
  const auto name = config.get<std::string>("tokenizer_class", "");
  return name.substr(0, name.find("Tokenizer"));
}

void use_clip_words(TokenizerParts& parts) {
  parts.normalize = read_normalizer(described(R"({"type": "Sequence", "normalizers": [
      {"type": "NFC"}, {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "}, {"type": "Lowercase"}]})"));
  parts.split = read_pre_tokenizer(described(fmt::format(R"({{"type": "Sequence", "pretokenizers": [
      {{"type": "Split", "pattern": {{"Regex": {}}}, "behavior": "Removed", "invert": true}},
      {{"type": "ByteLevel", "add_prefix_space": false}}]}})",
                                                         Json(std::string(kClipWords)).dump())));
  parts.decoder = read_decoder(described(R"({"type": "ByteLevel"})"));
}

/// Tells CLIP and RoBERTa from GPT-2 where the configuration does not.
std::string guess_family(const Vocabulary& vocabulary) {
  if (vocabulary.id("<|startoftext|>") && vocabulary.id("a</w>")) return "CLIP";
  return vocabulary.id("<s>") == 0 && vocabulary.id("<mask>") ? "Roberta" : "GPT2";
}

}  // namespace

TokenizerParts read_word_list(std::string_view file, const Json& config) {
  const std::string family = family_of(config);
  if (!family.empty() && family != "Bert" && family != "DistilBert" && family != "Electra" && family != "MobileBert")
    refuse_step("tokenizer_class", config.get<std::string>("tokenizer_class"));
  if (!config.get<bool>("do_basic_tokenize", true) || !config.get<Json::Array>("never_split", {}).empty())
    fail<ValueError>("do_basic_tokenize=false and never_split are not supported");
  const auto vocabulary = std::make_shared<Vocabulary>();
  for (const std::string_view line : lines_of(file, "it")) vocabulary->add(line, vocabulary->size());

  TokenizerParts parts;
  parts.vocabulary = vocabulary;
  const bool lowers = config.get<bool>("do_lower_case", true);
  parts.normalize = read_normalizer(described(fmt::format(
      R"({{"type": "BertNormalizer", "lowercase": {}, "strip_accents": {}, "handle_chinese_chars": {}}})", lowers,
      config.get<bool>("strip_accents", lowers), config.get<bool>("tokenize_chinese_chars", true))));
  parts.split = read_pre_tokenizer(described(R"({"type": "BertPreTokenizer"})"));
  parts.decoder = read_decoder(described(R"({"type": "WordPiece"})"));
  add_configured_tokens(config, described(R"({"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]",
                                              "cls_token": "[CLS]", "mask_token": "[MASK]"})"),
                        parts);
  WordPieceOptions options;
  if (parts.roles.contains("unk_token")) options.unknown = parts.token(parts.roles["unk_token"]);
  parts.model = word_piece(vocabulary, options);
  parts.append_role("cls_token", parts.prefix);
  parts.append_role("sep_token", parts.suffix);
  return parts;
}

TokenizerParts read_vocabulary_and_merges(const Json& vocabulary, std::string_view merges, const Json& config) {
  TokenizerParts parts;
  parts.vocabulary = read_vocabulary(vocabulary);
  const std::string family = family_of(config).empty() ? guess_family(*parts.vocabulary) : family_of(config);
  std::string_view defaults = R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"})";
  bool has_marks = false;
  BpeOptions options;
  if (family == "CLIP") {
    use_clip_words(parts);
    defaults = R"({"bos_token": "<|startoftext|>", "eos_token": "<|endoftext|>"})";
    has_marks = true;
    options = {.unknown = parts.id("<|endoftext|>"), .word_end = "</w>"};
  } else if (family == "Qwen2") {
    use_byte_level({kQwen2Words}, false, parts);
    parts.normalize = read_normalizer(described(R"({"type": "NFC"})"));
  } else if (family == "GPT2" || family == "Roberta" || family == "Bart") {
    use_byte_level({}, true, parts);
    if (config.get<bool>("add_prefix_space", false))
      parts.split = read_pre_tokenizer(described(R"({"type": "ByteLevel", "add_prefix_space": true})"));
    has_marks = family != "GPT2";
    if (has_marks) {
      defaults = R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>",
                     "mask_token": {"content": "<mask>", "lstrip": true}})";
    }
  } else {
    refuse_step("tokenizer_class", config.get<std::string>("tokenizer_class"));
  }

  std::vector<Merge> pairs;
  for (const std::string_view line : lines_of(merges, "merges.txt")) {
    if (!line.empty() && !line.starts_with("#version")) pairs.push_back(parse_merge(line));
  }
  parts.model = ranked_bpe(parts.vocabulary, pairs, options);
  add_configured_tokens(config, described(defaults), parts);
  if (has_marks || config.get<bool>("add_bos_token", false)) parts.append_role("bos_token", parts.prefix);
  if (has_marks || config.get<bool>("add_eos_token", false)) parts.append_role("eos_token", parts.suffix);
  return parts;
}

}  // namespace gradine::internal
