// The tokeniser in a GGUF file's metadata.
#include <algorithm>

#include "io/source.h"
#include "text/formats.h"

namespace gradine::internal {
namespace {

/// GGUF only names a byte-level tokeniser's way of splitting words.
struct Splitting {
  std::vector<std::string_view> names;
  std::vector<std::string_view> expressions;
  bool gpt2_words = false;
  bool is_llama3 = false;  // which takes whole words first, and adds BOS unless the file says otherwise
};

Splitting splitting_named(std::string_view name) {
  const Splitting known[] = {
      {{"gpt-2", "phi-2", "mpt", "olmo"}, {}, true},
      {{"smollm", "starcoder", "refact", "command-r"}, {R"(\p{N})"}, true},
      {{"llama-bpe", "llama3", "llama-v3"}, {kLlama3Words}, false, true},
      {{"dbrx", "smaug-bpe"}, {kLlama3Words}},
      {{"qwen2", "deepseek-r1-qwen", "stablelm2"}, {kQwen2Words}},
      {{"default"}, {R"([\p{P}$+<=>^~|]+)", kGpt2Words, R"(\p{N}+)", "[0-9]{3}"}},
  };
  for (const Splitting& splitting : known) {
    if (std::ranges::count(splitting.names, name) > 0) return splitting;
  }
  refuse_step("tokenizer.ggml.pre", name);
}

/// Gives whether BOS is added by default.
bool read_byte_level(const Json& metadata, TokenizerParts& parts) {
  const Splitting splitting = splitting_named(metadata.get<std::string>("tokenizer.ggml.pre", "default"));
  use_byte_level(splitting.expressions, splitting.gpt2_words, parts);
  std::vector<Merge> merges;
  for (const Json& merge : metadata.get<Json::Array>("tokenizer.ggml.merges"))
    merges.push_back(parse_merge(merge.as<std::string>("a merge")));
  parts.model = ranked_bpe(parts.vocabulary, merges, {.whole_words_first = splitting.is_llama3});
  return splitting.is_llama3;
}

void read_scored(const Json& metadata, TokenizerParts& parts) {
  use_sentencepiece_spaces(metadata.get<bool>("tokenizer.ggml.add_space_prefix", true), parts);
  std::vector<float> scores;
  for (const Json& score : metadata.get<Json::Array>("tokenizer.ggml.scores"))
    scores.push_back(static_cast<float>(score.as<double>("a token's score")));
  for (const auto& [role, id] : {std::pair("unk_token", 0), {"bos_token", 1}, {"eos_token", 2}})
    parts.roles.try_emplace(role, parts.checked(id, role));
  parts.model = scored_bpe(parts.vocabulary, std::move(scores),
                           {.unknown = parts.roles["unk_token"], .fuse_unknown = true, .byte_fallback = true});
}

void read_roles(const Json& metadata, TokenizerParts& parts) {
  constexpr std::pair<const char*, const char*> kRoles[] = {{"bos", "bos_token"},     {"eos", "eos_token"},
                                                            {"eot", "eot_token"},     {"eom", "eom_token"},
                                                            {"unknown", "unk_token"}, {"padding", "pad_token"}};
  for (const auto& [name, role] : kRoles) {
    // Converters write -1, signed or not, for a token that the model does not have.
    const std::string key = fmt::format("tokenizer.ggml.{}_token_id", name);
    const auto id = metadata.get<int64_t>(key, -1);
    if (id != -1 && id != UINT32_MAX) parts.roles[role] = parts.checked(id, key);
  }
}

void read_added_tokens(const Json& metadata, TokenizerParts& parts) {
  const Json* listed = metadata.find("tokenizer.ggml.token_type");
  const Json::Array* types = listed != nullptr ? &listed->as<Json::Array>("tokenizer.ggml.token_type") : nullptr;
  const int32_t count = parts.vocabulary->size();
  if (types != nullptr && std::ssize(*types) != count)
    fail<ValueError>("there are {} token types for {} tokens", types->size(), count);
  for (int32_t id = 0; id < count; ++id) {
    const std::string_view token = parts.vocabulary->token(id);
    const auto type = types != nullptr ? TokenType((*types)[id].as<int64_t>("a token's type")) : TokenType::kNormal;
    const bool special = type == TokenType::kControl || type == TokenType::kUnknown || is_end_token(token);
    if (special || type == TokenType::kUserDefined) parts.add_token(token, id, {.special = special});
  }
}

}  // namespace

TokenizerParts read_gguf_tokenizer(const Json& metadata) {
  const std::string& model = metadata.get<std::string>("tokenizer.ggml.model");
  if (model != "gpt2" && model != "llama") refuse_step("tokenizer.ggml.model", model);
  const auto vocabulary = std::make_shared<Vocabulary>();
  for (const Json& token : metadata.get<Json::Array>("tokenizer.ggml.tokens"))
    vocabulary->add(token.as<std::string>("a token"), vocabulary->size());
  if (vocabulary->size() == 0) fail<ValueError>("the vocabulary is empty");

  TokenizerParts parts;
  parts.vocabulary = vocabulary;
  read_roles(metadata, parts);
  bool adds_bos = true;
  if (model == "llama") {
    read_scored(metadata, parts);
  } else {
    adds_bos = read_byte_level(metadata, parts);
  }
  read_added_tokens(metadata, parts);
  if (metadata.get<bool>("tokenizer.ggml.add_bos_token", adds_bos)) parts.append_role("bos_token", parts.prefix);
  if (metadata.get<bool>("tokenizer.ggml.add_eos_token", false)) parts.append_role("eos_token", parts.suffix);
  if (const Json* source = metadata.find("tokenizer.chat_template"))
    parts.chat_template = [text = source->as<std::string>("tokenizer.chat_template")] { return std::optional(text); };
  return parts;
}

}  // namespace gradine::internal
