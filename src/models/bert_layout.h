// What a BERT consists of: which configurations are valid, and the tensors that each needs.
#pragma once

#include <string>
#include <vector>

#include "gradine/models/bert.h"

namespace gradine::internal {

struct BertTensor {
  std::string name;
  Shape shape;
  bool required;  ///< false in the pooler and the heads
};

/// Throws a ValueError that names the setting at fault.
void check_bert_config(const models::BertConfig& config);
/// It checks the configuration first.
std::vector<BertTensor> bert_tensors(const models::BertConfig& config);

/// The numbers of a configuration, under their names in config.json.
inline constexpr std::pair<const char*, int64_t models::BertConfig::*> kBertSizes[] = {
    {"vocab_size", &models::BertConfig::vocab_size},
    {"hidden_size", &models::BertConfig::hidden_size},
    {"num_hidden_layers", &models::BertConfig::num_hidden_layers},
    {"num_attention_heads", &models::BertConfig::num_attention_heads},
    {"intermediate_size", &models::BertConfig::intermediate_size},
    {"max_position_embeddings", &models::BertConfig::max_position_embeddings},
    {"type_vocab_size", &models::BertConfig::type_vocab_size},
};
inline constexpr std::pair<const char*, double models::BertConfig::*> kBertFractions[] = {
    {"layer_norm_eps", &models::BertConfig::layer_norm_eps},
    {"hidden_dropout_prob", &models::BertConfig::hidden_dropout_prob},
    {"attention_probs_dropout_prob", &models::BertConfig::attention_probs_dropout_prob},
};

}  // namespace gradine::internal
