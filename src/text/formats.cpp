#include "text/formats.h"

#include <algorithm>
#include <charconv>

#include "io/display.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

constexpr const char* kRoles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                  "pad_token", "cls_token", "mask_token"};

/// Also if its value is null, which says that there is no such token.
bool mentions(const Json& config, std::string_view key) {
  if (!config.is<Json::Object>()) return false;
  return std::ranges::any_of(config.as<Json::Object>(), [&](const auto& entry) { return entry.first == key; });
}

const std::string& spelling(const Json& token) {
  return token.is<Json::Object>() ? token.get<std::string>("content") : token.as<std::string>("a special token");
}

}  // namespace

SharedVocabulary read_vocabulary(const Json& tokens) {
  const auto vocabulary = std::make_shared<Vocabulary>();
  for (const auto& [token, id] : tokens.as<Json::Object>("the vocabulary"))
    vocabulary->add(token, id.as<int64_t>("a token's id"));
  if (vocabulary->size() == 0) fail<ValueError>("the vocabulary is empty");
  return vocabulary;
}

void read_added_token(const Json& description, int64_t id, TokenizerParts& parts) {
  const bool special = description.get<bool>("special", false);
  parts.add_token(description.get<std::string>("content"), id,
                  {.special = special,
                   .normalized = description.get<bool>("normalized", !special),
                   .matching = {.single_word = description.get<bool>("single_word", false),
                                .takes_space_before = description.get<bool>("lstrip", false),
                                .takes_space_after = description.get<bool>("rstrip", false)}});
}

void add_configured_tokens(const Json& config, const Json& defaults, TokenizerParts& parts) {
  for (const auto& [key, description] : config.get<Json::Object>("added_tokens_decoder", {})) {
    int64_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || *end != '\0') fail<ValueError>("an added token's id is {}", internal::quoted(key));
    read_added_token(description, id, parts);
  }
  const auto add = [&](const Json& token) {
    const std::optional<int32_t> id = parts.id(spelling(token));
    if (id && !parts.added.id(spelling(token))) {
      parts.add_token(spelling(token), *id,
                      {.matching = {.takes_space_before = token.get<bool>("lstrip", false),
                                    .takes_space_after = token.get<bool>("rstrip", false)}});
    }
    return id;
  };
  for (const char* role : kRoles) {
    const Json* token = (mentions(config, role) ? config : defaults).find(role);
    if (const std::optional<int32_t> id = token != nullptr ? add(*token) : std::nullopt) parts.roles[role] = *id;
  }
  for (const Json& token : config.get<Json::Array>("additional_special_tokens", {})) add(token);
}

void assign_roles(const Json& config, TokenizerParts& parts) {
  for (const char* role : kRoles) {
    const Json* token = config.find(role);
    if (const auto id = token != nullptr ? parts.id(spelling(*token)) : std::nullopt) parts.roles[role] = *id;
  }
  constexpr std::pair<const char*, const char*> kUsual[] = {
      {"bos_token", "<s>"},          {"bos_token", "<|begin_of_text|>"}, {"bos_token", "<|startoftext|>"},
      {"eos_token", "</s>"},         {"eos_token", "<|end_of_text|>"},   {"bos_token", "<|endoftext|>"},
      {"eos_token", "<|endoftext|>"}};
  for (const auto& [role, token] : kUsual) {
    if (const auto id = parts.added.id(token); id && !mentions(config, role)) parts.roles.try_emplace(role, *id);
  }
}

bool is_end_token(std::string_view token) {
  constexpr std::string_view kEnds[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",   "<|eot_id|>",
                                        "<|eom_id|>",    "<|end|>",         "<end_of_turn>"};
  return std::ranges::find(kEnds, token) != std::end(kEnds);
}

void use_byte_level(const std::vector<std::string_view>& expressions, bool gpt2_words, TokenizerParts& parts) {
  std::string steps;
  for (const std::string_view expression : expressions) {
    steps += fmt::format(R"({{"type": "Split", "pattern": {{"Regex": {}}}, "behavior": "Isolated"}},)",
                         Json(std::string(expression)).dump());
  }
  steps += fmt::format(R"({{"type": "ByteLevel", "add_prefix_space": false, "use_regex": {}}})", gpt2_words);
  parts.split = read_pre_tokenizer(described(R"({"type": "Sequence", "pretokenizers": [)" + steps + "]}"));
  parts.decoder = read_decoder(described(R"({"type": "ByteLevel"})"));
}

void use_sentencepiece_spaces(bool adds_space, TokenizerParts& parts) {
  parts.normalize = read_normalizer(described(fmt::format(R"({{"type": "Sequence", "normalizers": [
      {{"type": "Prepend", "prepend": "{}"}},
      {{"type": "Replace", "pattern": {{"String": " "}}, "content": "▁"}}]}})",
                                                          adds_space ? " " : "")));
  parts.decoder = read_decoder(described(fmt::format(R"({{"type": "Sequence", "decoders": [
      {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
      {{"type": "ByteFallback"}},
      {{"type": "Fuse"}},
      {{"type": "Strip", "content": " ", "start": {:d}, "stop": 0}}]}})",
                                                     adds_space)));
}

}  // namespace gradine::internal
