// Radford et al., "Learning transferable visual models from natural language supervision".
#include "gradine/models/clip.h"

#include "io/display.h"
#include "models/layout.h"
#include "support/fail.h"

namespace gradine::models {
namespace {

using namespace internal;
using Tower = ClipConfig::Tower;
using Activation = Tensor (*)(const Tensor&);

constexpr int64_t kMostLayers = 1024;
/// Early configurations give this as the end of a text by mistake. The real one is the vocabulary's last token.
constexpr int64_t kMistakenEndToken = 2;

Activation activation_of(const Tower& tower) {
  const std::string& name = tower.hidden_act;
  if (name == "quick_gelu") return [](const Tensor& x) { return x.quick_gelu(); };
  if (name == "gelu") return [](const Tensor& x) { return x.gelu(Gelu::kExact); };
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return [](const Tensor& x) { return x.gelu(Gelu::kTanh); };
  fail<ValueError>("hidden_act is {}, and must be quick_gelu, gelu, gelu_new or gelu_pytorch_tanh", quoted(name));
}

void add_layer(Layout& layout, const std::string& name, const Shape& weight) {
  layout.push_back({name + ".weight", weight});
  layout.push_back({name + ".bias", {weight[0]}});
}

void add_encoder(Layout& layout, const std::string& name, const Tower& tower) {
  const int64_t width = checked_size("hidden_size", tower.hidden_size);
  const int64_t inner = checked_size("intermediate_size", tower.intermediate_size);
  if (width % checked_size("num_attention_heads", tower.num_attention_heads) != 0)
    fail<ValueError>("a hidden_size of {} cannot be split among {} heads", width, tower.num_attention_heads);
  activation_of(tower);
  for (int64_t index = 0; index < checked_size("num_hidden_layers", tower.num_hidden_layers, kMostLayers); ++index) {
    const std::string layer = fmt::format("{}.encoder.layers.{}.", name, index);
    for (const char* part : {"q", "k", "v", "out"})
      add_layer(layout, fmt::format("{}self_attn.{}_proj", layer, part), {width, width});
    for (const char* norm : {"layer_norm1", "layer_norm2"}) add_layer(layout, layer + norm, {width});
    add_layer(layout, layer + "mlp.fc1", {inner, width});
    add_layer(layout, layer + "mlp.fc2", {width, inner});
  }
}

Layout layout_of(const ClipConfig& config) {
  Layout layout;
  add_encoder(layout, "text_model", config.text);
  add_encoder(layout, "vision_model", config.vision);
  const int64_t text = config.text.hidden_size, vision = config.vision.hidden_size;
  const int64_t side = checked_size("image_size", config.image_size);
  const int64_t patch = checked_size("patch_size", config.patch_size, side), patches = side / patch * (side / patch);
  const int64_t positions = checked_size("max_position_embeddings", config.max_position_embeddings);
  const int64_t channels = checked_size("num_channels", config.num_channels);
  const int64_t projected = checked_size("projection_dim", config.projection_dim);
  add_layer(layout, "text_model.final_layer_norm", {text});
  // The misspelling is that of the published weights.
  add_layer(layout, "vision_model.pre_layrnorm", {vision});
  add_layer(layout, "vision_model.post_layernorm", {vision});
  layout.insert(layout.end(), {{"text_model.embeddings.token_embedding.weight",
                                {checked_size("vocab_size", config.vocab_size), text}},
                               {"text_model.embeddings.position_embedding.weight", {positions, text}},
                               {"text_projection.weight", {projected, text}},
                               {"vision_model.embeddings.class_embedding", {vision}},
                               {"vision_model.embeddings.patch_embedding.weight", {vision, channels, patch, patch}},
                               {"vision_model.embeddings.position_embedding.weight", {patches + 1, vision}},
                               {"visual_projection.weight", {projected, vision}},
                               {"logit_scale", Shape()}});
  return layout;
}

template <class Value>
void read(const Json& json, std::string_view key, Value& value) {
  value = json.get(key, value);
}

/// Gives the tower's part of the file, which has its other settings too.
Json read_tower(const Json& json, const std::string& key, Tower& tower) {
  // Old files have both spellings, and this one counts.
  const Json* old = json.find(key + "_dict");
  Json part = old != nullptr ? *old : Json(json.get(key, Json::Object()));
  read(part, "hidden_size", tower.hidden_size);
  read(part, "intermediate_size", tower.intermediate_size);
  read(part, "num_attention_heads", tower.num_attention_heads);
  read(part, "num_hidden_layers", tower.num_hidden_layers);
  read(part, "hidden_act", tower.hidden_act);
  read(part, "layer_norm_eps", tower.layer_norm_eps);
  return part;
}

ClipConfig parse_config(const Json& json) {
  ClipConfig config;
  const Json text = read_tower(json, "text_config", config.text);
  const Json vision = read_tower(json, "vision_config", config.vision);
  read(json, "projection_dim", config.projection_dim);
  read(text, "vocab_size", config.vocab_size);
  read(text, "max_position_embeddings", config.max_position_embeddings);
  read(text, "eos_token_id", config.eos_token_id);
  read(vision, "num_channels", config.num_channels);
  read(vision, "image_size", config.image_size);
  read(vision, "patch_size", config.patch_size);
  layout_of(config);
  return config;
}

Clip load(const std::string& model) {
  const Json json = read_config(model, {"clip"});
  const ClipConfig config = reading(model, "config.json", [&] { return parse_config(json); });
  Weights weights(model);
  nn::State tensors;
  for (const auto& [name, shape] : layout_of(config)) tensors.emplace_back(name, take_float(weights, name, shape));
  return {config, tensors};
}

/// One tower's layers. Names are relative to it.
struct Encoder {
  const Tensor& operator[](const std::string& name) const { return weights.at(prefix + name); }

  Tensor dense(const std::string& name, const Tensor& x) const {
    return x.linear((*this)[name + ".weight"].T(), (*this)[name + ".bias"]);
  }

  Tensor normalize(const std::string& name, const Tensor& x) const {
    return x.layernorm(-1, tower.layer_norm_eps) * (*this)[name + ".weight"] + (*this)[name + ".bias"];
  }

  Tensor attend(const std::string& name, const Tensor& x) const {
    const Shape split{tower.num_attention_heads, tower.hidden_size / tower.num_attention_heads};
    const auto heads = [&](const char* part) { return dense(name + part, x).unflatten(2, split).transpose(1, 2); };
    const Tensor mixed =
        heads("q_proj").scaled_dot_product_attention(heads("k_proj"), heads("v_proj"), {}, {.is_causal = is_causal});
    return dense(name + "out_proj", mixed.transpose(1, 2).flatten(2));
  }

  Tensor operator()(Tensor x) const {
    const Activation activate = activation_of(tower);
    for (int64_t index = 0; index < tower.num_hidden_layers; ++index) {
      const std::string layer = fmt::format("encoder.layers.{}.", index);
      x = x + attend(layer + "self_attn.", normalize(layer + "layer_norm1", x));
      x = x + dense(layer + "mlp.fc2", activate(dense(layer + "mlp.fc1", normalize(layer + "layer_norm2", x))));
    }
    return x;
  }

  const std::map<std::string, Tensor>& weights;
  const Tower& tower;
  std::string prefix;
  bool is_causal;
};

}  // namespace

Clip::Clip(const std::string& model) : Clip(load(model)) {}

Clip::Clip(ClipConfig config, const nn::State& weights)
    : config_(std::move(config)), weights_(select_tensors("Clip", layout_of(config_), weights)) {}

Tensor Clip::encode_text(const Tensor& input_ids) const {
  if (!is_int(input_ids.dtype())) fail<TypeError>("Clip: input_ids must be integers, not {}", name(input_ids.dtype()));
  if (input_ids.ndim() != 2 || input_ids.size(1) == 0 || input_ids.size(1).max() > config_.max_position_embeddings) {
    fail<ValueError>("Clip: input_ids must have the shape (batch, 1 to {} tokens), not {}",
                     config_.max_position_embeddings, to_string(input_ids.shape()));
  }
  const Encoder text{weights_, config_.text, "text_model.", true};
  const Tensor hidden = text(text["embeddings.token_embedding.weight"][input_ids] +
                             text["embeddings.position_embedding.weight"][Slice{0, input_ids.size(1)}]);
  const Tensor is_end = config_.eos_token_id == kMistakenEndToken ? input_ids : input_ids == config_.eos_token_id;
  const Tensor rows = Tensor::arange(input_ids.size(0), {}, 1, {}, hidden.device());
  const Tensor last = hidden[{rows, is_end.cast(DType::kInt32).argmax(1)}];
  return text.normalize("final_layer_norm", last).matmul(weights_.at("text_projection.weight").T());
}

Tensor Clip::encode_image(const Tensor& pixels) const {
  check_pixels("Clip", pixels, config_.num_channels);
  if (pixels.size(2) != config_.image_size || pixels.size(3) != config_.image_size) {
    fail<ValueError>("Clip: needs images of {0} x {0} pixels, and the shape is {1}", config_.image_size,
                     to_string(pixels.shape()));
  }
  const Encoder vision{weights_, config_.vision, "vision_model.", false};
  const Tensor patches = pixels.conv2d(vision["embeddings.patch_embedding.weight"], {}, {.stride = config_.patch_size});
  const Tensor summary = vision["embeddings.class_embedding"].expand({pixels.size(0), 1, config_.vision.hidden_size});
  const Tensor tokens =
      Tensor::cat({summary, patches.flatten(2).transpose(1, 2)}, 1) + vision["embeddings.position_embedding.weight"];
  const Tensor first = vision(vision.normalize("pre_layrnorm", tokens))[{Slice{}, 0}];
  return vision.normalize("post_layernorm", first).matmul(weights_.at("visual_projection.weight").T());
}

Tensor Clip::operator()(const Tensor& input_ids, const Tensor& pixels) const {
  const Tensor cosines = encode_image(pixels).normalize().matmul(encode_text(input_ids).normalize().T());
  return cosines * weights_.at("logit_scale").exp();
}

}  // namespace gradine::models
