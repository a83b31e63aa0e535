#include "models/decoder_config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "io/display.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

int64_t size_at(const Json& json, const std::string& key, std::optional<int64_t> otherwise = {}) {
  constexpr int64_t kLargest = 1 << 24;
  const int64_t size = otherwise ? json.get(key, *otherwise) : json.get<int64_t>(key);
  if (size < 1 || size > kLargest) fail<ValueError>("{} is {}, and must be from 1 to {}", key, size, kLargest);
  return size;
}

/// For a setting of which only the usual value is supported.
template <class T>
void require(const Json& json, const std::string& key, const T& usual) {
  if (json.get<T>(key, usual) != usual)
    fail<ValueError>("{} is {}, which is not supported", key, quoted(json.at(key).dump()));
}

/// In float32, as the models were trained.
std::vector<float> frequencies_for(int64_t head_size, double base, double slowdown) {
  if (head_size % 2 != 0 || !(base > 0 && slowdown > 0 && std::isfinite(base * slowdown)))
    fail<ValueError>("its rotary embedding is impossible");
  std::vector<float> frequencies;
  for (int64_t element = 0; element < head_size; element += 2) {
    const float exponent = static_cast<float>(element) / static_cast<float>(head_size);
    frequencies.push_back(1 / std::pow(static_cast<float>(base), exponent) / static_cast<float>(slowdown));
  }
  return frequencies;
}

/// Llama 3 slows the pairs that turn only a few times in the context that it was first trained on.
void stretch(std::vector<float>& frequencies, const Json& rope) {
  const double few = rope.get<double>("low_freq_factor");
  const double many = rope.get<double>("high_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = frequency * rope.get<double>("original_max_position_embeddings") / (2 * std::numbers::pi);
    const double kept = turns >= many ? 1 : (turns <= few ? 0 : (turns - few) / (many - few));
    frequency *= static_cast<float>(kept + (1 - kept) / rope.get<double>("factor"));
  }
}

std::vector<float> frequencies_from(const Json& json, int64_t head_size) {
  Json::Object merged;  // the first of two with one key counts
  for (const char* key : {"rope_scaling", "rope_parameters"})
    std::ranges::copy(json.get(key, Json::Object()), std::back_inserter(merged));
  const Json rope = merged;
  const auto type = rope.get("type", rope.get<std::string>("rope_type", "default"));
  if (type != "default" && type != "linear" && type != "llama3")
    fail<ValueError>("the rope_type {} is not supported", quoted(type));
  for (const Json* where : {&json, &rope}) require(*where, "partial_rotary_factor", 1.0);
  std::vector<float> frequencies = frequencies_for(head_size, rope.get("rope_theta", json.get("rope_theta", 1e4)),
                                                   type == "linear" ? rope.get<double>("factor") : 1);
  if (type == "llama3") stretch(frequencies, rope);
  return frequencies;
}

DecoderConfig gpt2_config(const Json& json) {
  require(json, "scale_attn_weights", true);
  require(json, "scale_attn_by_inverse_layer_idx", false);
  const auto activation = json.get<std::string>("activation_function", "gelu_new");
  if (activation != "gelu" && activation != "gelu_pytorch_tanh")
    require<std::string>(json, "activation_function", "gelu_new");
  const int64_t width = size_at(json, "n_embd");
  const int64_t heads = size_at(json, "n_head");
  return {.layers = size_at(json, "n_layer"),
          .width = width,
          .hidden = size_at(json, "n_inner", 4 * width),
          .heads = heads,
          .key_heads = heads,
          .head_size = width / heads,
          .vocabulary = size_at(json, "vocab_size"),
          .context = size_at(json, "n_positions"),
          .epsilon = json.get("layer_norm_epsilon", 1e-5),
          .gelu = activation == "gelu" ? Gelu::kExact : Gelu::kTanh};
}

DecoderConfig llama_config(const Json& json) {
  require<std::string>(json, "hidden_act", "silu");
  DecoderConfig config{.layers = size_at(json, "num_hidden_layers"),
                       .width = size_at(json, "hidden_size"),
                       .hidden = size_at(json, "intermediate_size"),
                       .heads = size_at(json, "num_attention_heads"),
                       .vocabulary = size_at(json, "vocab_size"),
                       .context = size_at(json, "max_position_embeddings"),
                       .epsilon = json.get("rms_norm_eps", 1e-6)};
  config.key_heads = size_at(json, "num_key_value_heads", config.heads);
  config.head_size = size_at(json, "head_dim", config.width / config.heads);
  config.frequencies = frequencies_from(json, config.head_size);
  // Up to its length, a sliding window hides nothing.
  if (json.get("use_sliding_window", true))
    config.context = std::min(config.context, size_at(json, "sliding_window", config.context));
  return config;
}

DecoderConfig checked(DecoderConfig config) {
  if (config.heads % config.key_heads != 0)
    fail<ValueError>("its {} heads cannot share {} key heads evenly", config.heads, config.key_heads);
  if (!(config.epsilon >= 0 && config.epsilon < 1)) fail<ValueError>("the epsilon of its norms is {}", config.epsilon);
  if (config.head_size < 1) fail<ValueError>("it has more heads, {}, than its width of {}", config.heads, config.width);
  return config;
}

}  // namespace

DecoderConfig config_from_json(const Json& json) {
  if (json.find("quantization_config") != nullptr) fail<ValueError>("quantised weights are supported only as GGUF");
  return checked(json.get<std::string>("model_type") == "gpt2" ? gpt2_config(json) : llama_config(json));
}

DecoderConfig config_from_gguf(const Json& metadata) {
  const std::string& family = metadata.get<std::string>("general.architecture");
  if (family != "gpt2" && family != "llama" && family != "qwen2" && family != "qwen3")
    fail<ValueError>("its architecture is {}, and must be gpt2, llama, qwen2 or qwen3", quoted(family));
  if (metadata.get<int64_t>("split.count", 1) > 1)
    fail<ValueError>("it is one part of a model; join the parts with llama-gguf-split --merge");
  const auto key = [&](const char* name) { return family + "." + name; };
  require<int64_t>(metadata, key("expert_count"), 0);
  DecoderConfig config{.layers = size_at(metadata, key("block_count")),
                       .width = size_at(metadata, key("embedding_length")),
                       .hidden = size_at(metadata, key("feed_forward_length")),
                       .heads = size_at(metadata, key("attention.head_count")),
                       .context = size_at(metadata, key("context_length")),
                       .epsilon = metadata.get<double>(
                           key(family == "gpt2" ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon")),
                       .pairs_are_adjacent = family == "llama"};
  config.key_heads = size_at(metadata, key("attention.head_count_kv"), config.heads);
  config.head_size = size_at(metadata, key("attention.key_length"), config.width / config.heads);
  if (family == "gpt2") return checked(config);

  require(metadata, key("rope.dimension_count"), config.head_size);
  const double slowdown = metadata.get(key("rope.scaling.factor"), metadata.get(key("rope.scale_linear"), 1.0));
  const auto scaling = metadata.get<std::string>(key("rope.scaling.type"), "linear");
  if (scaling != "none") require<std::string>(metadata, key("rope.scaling.type"), "linear");
  config.frequencies = frequencies_for(config.head_size, metadata.get(key("rope.freq_base"), 1e4),
                                       scaling == "none" || slowdown == 0 ? 1 : slowdown);
  return checked(config);
}

}  // namespace gradine::internal
