// tokenizer.json, which describes every stage.
#include "io/source.h"
#include "text/formats.h"

namespace gradine::internal {
namespace {

std::vector<Merge> read_merges(const Json::Array& listed) {
  std::vector<Merge> merges;
  merges.reserve(listed.size());
  for (const Json& merge : listed) {
    if (merge.is<std::string>()) {
      if (!merge.as<std::string>().starts_with("#version")) merges.push_back(parse_merge(merge.as<std::string>()));
      continue;
    }
    const Json::Array& sides = merge.as<Json::Array>("a merge");
    if (sides.size() != 2) fail<ValueError>("a merge has {} tokens in place of 2", sides.size());
    merges.emplace_back(sides[0].as<std::string>("a merge's token"), sides[1].as<std::string>("a merge's token"));
  }
  return merges;
}

WordModel read_bpe(const Json& model, const SharedVocabulary& vocabulary) {
  if (model.get<double>("dropout", 0) != 0) fail<ValueError>("BPE with dropout is not supported");
  BpeOptions options{.fuse_unknown = model.get<bool>("fuse_unk", false),
                     .byte_fallback = model.get<bool>("byte_fallback", false),
                     .whole_words_first = model.get<bool>("ignore_merges", false),
                     .continuation = model.get<std::string>("continuing_subword_prefix", ""),
                     .word_end = model.get<std::string>("end_of_word_suffix", "")};
  if (const auto unknown = model.get<std::string>("unk_token", ""); !unknown.empty())
    options.unknown = vocabulary->required_id(unknown, "the unknown token");
  return ranked_bpe(vocabulary, read_merges(model.get<Json::Array>("merges")), options);
}

/// Early files leave the type to be told from the fields.
std::string type_of(const Json& model) {
  if (model.find("type") != nullptr) return model.get<std::string>("type");
  if (model.find("merges") != nullptr) return "BPE";
  if (model.find("max_input_chars_per_word") != nullptr) return "WordPiece";
  return model.at("vocab").is<Json::Array>() ? "Unigram" : "WordLevel";
}

void read_model(const Json& model, TokenizerParts& parts) {
  const std::string type = type_of(model);
  if (type != "BPE" && type != "WordPiece") refuse_step("tokeniser model", type);
  parts.vocabulary = read_vocabulary(model.at("vocab"));
  parts.model = type == "BPE" ? read_bpe(model, parts.vocabulary)
                              : word_piece(parts.vocabulary, {model.get<std::string>("unk_token"),
                                                              model.get<std::string>("continuing_subword_prefix"),
                                                              model.get<int64_t>("max_input_chars_per_word")});
}

void read_template(const Json& step, TokenizerParts& parts) {
  constexpr size_t kMostMarks = 1024;
  std::vector<int32_t> before, after;
  int texts = 0;
  for (const Json& item : step.get<Json::Array>("single")) {
    if (item.find("Sequence") != nullptr) {
      ++texts;
      continue;
    }
    const Json& token = step.at("special_tokens").at(item.at("SpecialToken").get<std::string>("id"));
    for (const Json& id : token.get<Json::Array>("ids"))
      (texts == 0 ? before : after).push_back(parts.checked(id.as<int64_t>("an id"), "a special token's id"));
    if (before.size() + after.size() > kMostMarks) fail<ValueError>("the post-processor adds over {} ids", kMostMarks);
  }
  if (texts != 1) fail<ValueError>("the post-processor's template has the text {} times, and must have it once", texts);
  parts.prefix.insert(parts.prefix.begin(), before.begin(), before.end());
  parts.suffix.insert(parts.suffix.end(), after.begin(), after.end());
}

void read_post_processor(const Json& step, TokenizerParts& parts) {
  const std::string& type = step.get<std::string>("type");
  if (type == "ByteLevel") return;  // which only adjusts offsets
  if (type == "TemplateProcessing") return read_template(step, parts);
  if (type != "BertProcessing" && type != "RobertaProcessing") refuse_step("post-processor", type);
  const auto id_of = [&](std::string_view key) {
    const Json::Array& pair = step.get<Json::Array>(key);
    if (pair.size() != 2) fail<ValueError>("{} must be a token and its id", key);
    return parts.checked(pair[1].as<int64_t>(key), key);
  };
  parts.prefix.insert(parts.prefix.begin(), id_of("cls"));
  parts.suffix.push_back(id_of("sep"));
}

}  // namespace

TokenizerParts read_tokenizer_json(const Json& file) {
  TokenizerParts parts;
  read_model(file.at("model"), parts);
  if (const Json* stage = file.find("normalizer")) parts.normalize = read_normalizer(*stage);
  if (const Json* stage = file.find("pre_tokenizer")) parts.split = read_pre_tokenizer(*stage);
  if (const Json* stage = file.find("decoder")) parts.decoder = read_decoder(*stage);
  for (const Json& token : file.get<Json::Array>("added_tokens", {}))
    read_added_token(token, token.get<int64_t>("id"), parts);
  if (const Json* stage = file.find("post_processor")) {
    for (const Json* step : steps_of(*stage, "processors")) read_post_processor(*step, parts);
  }
  return parts;
}

}  // namespace gradine::internal
