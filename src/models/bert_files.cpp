#include "models/bert_files.h"

#include <sys/stat.h>

#include "io/display.h"
#include "io/source.h"
#include "models/bert_layout.h"
#include "models/pretrained.h"

namespace gradine::internal {
namespace {

using models::Bert;
using models::BertConfig;

constexpr const char* kFormat = "gradine-bert-checkpoint";
constexpr int kVersion = 1;

BertConfig parse_config(const Json& json) {
  if (const auto kind = json.get<std::string>("position_embedding_type", "absolute"); kind != "absolute")
    fail<ValueError>("the position_embedding_type {} is not supported", quoted(kind));
  if (json.get<bool>("is_decoder", false)) fail<ValueError>("is_decoder is not supported");
  if (!json.get<bool>("tie_word_embeddings", true)) fail<ValueError>("tie_word_embeddings must be true");
  BertConfig config;
  for (const auto& [name, size] : kBertSizes) config.*size = json.get<int64_t>(name, config.*size);
  for (const auto& [name, fraction] : kBertFractions) config.*fraction = json.get<double>(name, config.*fraction);
  config.hidden_act = json.get<std::string>("hidden_act", config.hidden_act);
  check_bert_config(config);
  return config;
}

/// The names under which a tensor has been published. A bare encoder's have no "bert.", so it is left out of all.
std::vector<std::string> spellings(std::string name) {
  if (name.starts_with("bert.")) name.erase(0, name.find('.') + 1);
  const std::string layer = name.substr(0, name.rfind('.'));
  if (layer.ends_with("LayerNorm")) return {name, layer + (name.ends_with("weight") ? ".gamma" : ".beta")};
  if (layer == "cls.predictions") return {name, "cls.predictions.decoder.bias"};
  return {name};
}

Tensor in_memory(const Tensor& stored) { return stored.to({}).cast(DType::kFloat32).clone().realize(); }

Bert load_published(const std::string& model) {
  const Json json = read_config(model, {"bert"});
  const BertConfig config = naming(model + ": config.json", [&] { return parse_config(json); });
  Weights stored(model, "bert.");
  nn::State weights;
  for (const auto& [name, shape, required] : bert_tensors(config)) {
    const std::vector<std::string> names = spellings(name);
    const std::string& spelled = stored.has(names.front()) || !stored.has(names.back()) ? names.front() : names.back();
    if (required || stored.has(spelled)) weights.emplace_back(name, in_memory(stored.take(spelled, shape)));
  }
  return {config, weights};
}

Bert load_checkpoint(const std::string& path) {
  const BertConfig config = bert_checkpoint_config(read_bert_checkpoint_metadata(path), path);
  const nn::State stored = load_tensors(path);
  nn::State weights = naming(path, [&] { return Bert(config, stored).state(); });
  for (auto& named : weights) named.second = in_memory(named.second);
  return {config, weights};
}

bool is_file(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
}

}  // namespace

std::string bert_config_text(const BertConfig& config) {
  Json::Object fields{{"model_type", std::string("bert")},
                      {"architectures", Json::Array{Json(std::string("BertForPreTraining"))}},
                      {"hidden_act", config.hidden_act}};
  for (const auto& [name, size] : kBertSizes) fields.emplace_back(name, config.*size);
  for (const auto& [name, fraction] : kBertFractions) fields.emplace_back(name, config.*fraction);
  return Json(fields).dump();
}

Metadata bert_checkpoint_metadata(const BertConfig& config) {
  return {{"format", kFormat}, {"version", std::to_string(kVersion)}, {"config", bert_config_text(config)}};
}

Metadata read_bert_checkpoint_metadata(const std::string& path) {
  Metadata metadata = safe_load_metadata(path);
  if (metadata["format"] != kFormat) {
    fail<ValueError>(
        "{}: it is not a checkpoint of `gradine train bert`. Other weights load from a folder that also "
        "has their config.json",
        path);
  }
  if (metadata["version"] != std::to_string(kVersion)) {
    fail<ValueError>("{}: the checkpoint's version is {}, and this Gradine reads version {}; a newer one may read it",
                     path, quoted(metadata["version"]), kVersion);
  }
  return metadata;
}

BertConfig bert_checkpoint_config(const Metadata& metadata, const std::string& path) {
  const auto text = metadata.find("config");
  if (text == metadata.end()) fail<ValueError>("{}: its metadata lack 'config'", path);
  return naming(path, [&] { return parse_config(Json::parse(text->second, "its configuration")); });
}

std::optional<std::string> find_bert_checkpoint(const std::string& model) {
  if (is_file(model)) return model;
  const std::string inside = model + "/" + kBertCheckpointName;
  if (is_file(inside) && !is_file(model + "/config.json")) return inside;
  return std::nullopt;
}

Bert load_bert(const std::string& model) {
  const std::optional<std::string> checkpoint = find_bert_checkpoint(model);
  return checkpoint ? load_checkpoint(*checkpoint) : load_published(model);
}

}  // namespace gradine::internal
