#include "models/bert_layout.h"

#include "io/display.h"
#include "support/fail.h"

namespace gradine::internal {

void check_bert_config(const models::BertConfig& config) {
  constexpr int64_t kLargestSize = int64_t{1} << 24;
  constexpr int64_t kMostLayers = 1000;
  for (const auto& [name, size] : kBertSizes) {
    const int64_t most = size == &models::BertConfig::num_hidden_layers ? kMostLayers : kLargestSize;
    if (config.*size < 1 || config.*size > most)
      fail<ValueError>("{} must lie between 1 and {}, and is {}", name, most, config.*size);
  }
  for (const auto& [name, fraction] : kBertFractions) {
    if (!(config.*fraction >= 0 && config.*fraction <= 1))
      fail<ValueError>("{} must lie between 0 and 1, and is {}", name, config.*fraction);
  }
  if (config.hidden_size % config.num_attention_heads != 0) {
    fail<ValueError>("a width of {} cannot be split among {} attention heads", config.hidden_size,
                     config.num_attention_heads);
  }
  if (config.hidden_act != "gelu" && config.hidden_act != "gelu_new" && config.hidden_act != "gelu_pytorch_tanh")
    fail<ValueError>("hidden_act is {}, and must be gelu, gelu_new or gelu_pytorch_tanh", quoted(config.hidden_act));
}

std::vector<BertTensor> bert_tensors(const models::BertConfig& config) {
  check_bert_config(config);
  const int64_t width = config.hidden_size;
  std::vector<BertTensor> tensors;
  const auto add = [&](const std::string& name, const Shape& shape) {
    tensors.push_back({name, shape, name.starts_with("bert.embeddings.") || name.starts_with("bert.encoder.")});
  };
  const auto add_layer = [&](const std::string& name, const Shape& shape) {
    add(name + ".weight", shape);
    add(name + ".bias", {shape[0]});
  };

  add("bert.embeddings.word_embeddings.weight", {config.vocab_size, width});
  add("bert.embeddings.position_embeddings.weight", {config.max_position_embeddings, width});
  add("bert.embeddings.token_type_embeddings.weight", {config.type_vocab_size, width});
  add_layer("bert.embeddings.LayerNorm", {width});
  for (int64_t index = 0; index < config.num_hidden_layers; ++index) {
    const std::string layer = fmt::format("bert.encoder.layer.{}.", index);
    for (const char* projection : {"self.query", "self.key", "self.value", "output.dense"})
      add_layer(layer + "attention." + projection, {width, width});
    add_layer(layer + "attention.output.LayerNorm", {width});
    add_layer(layer + "intermediate.dense", {config.intermediate_size, width});
    add_layer(layer + "output.dense", {width, config.intermediate_size});
    add_layer(layer + "output.LayerNorm", {width});
  }
  add_layer("bert.pooler.dense", {width, width});
  add_layer("cls.predictions.transform.dense", {width, width});
  add_layer("cls.predictions.transform.LayerNorm", {width});
  add("cls.predictions.bias", {config.vocab_size});
  add_layer("cls.seq_relationship", {2, width});
  return tensors;
}

}  // namespace gradine::internal
