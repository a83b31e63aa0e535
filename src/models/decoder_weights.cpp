// Finds a decoder's weights under the names that GGUF, GPT-2 and Llama give them, and packs them.
#include <map>
#include <numeric>

#include "gradine/device.h"
#include "io/gguf.h"
#include "io/source.h"
#include "models/decoder_config.h"
#include "models/pretrained.h"

namespace gradine::internal {
namespace {

/// A name that is empty is never found.
struct Names {
  std::string tokens, positions, norm, head, block;
  // After the block's number.
  std::string attention_norm, joint, query, key, value, output, query_norm, key_norm, mlp_norm, gate, up, down;
  bool blocks_are_transposed = false;
};

Names gguf_names() {
  return {"token_embd",  "position_embd", "output_norm", "output", "blk",         "attn_norm",
          "attn_qkv",    "attn_q",        "attn_k",      "attn_v", "attn_output", "attn_q_norm",
          "attn_k_norm", "ffn_norm",      "ffn_gate",    "ffn_up", "ffn_down"};
}

Names gpt2_names() {
  return {.tokens = "wte",
          .positions = "wpe",
          .norm = "ln_f",
          .head = "lm_head",
          .block = "h",
          .attention_norm = "ln_1",
          .joint = "attn.c_attn",
          .output = "attn.c_proj",
          .mlp_norm = "ln_2",
          .up = "mlp.c_fc",
          .down = "mlp.c_proj",
          .blocks_are_transposed = true};
}

Names llama_names() {
  return {.tokens = "embed_tokens",
          .norm = "norm",
          .head = "lm_head",
          .block = "layers",
          .attention_norm = "input_layernorm",
          .query = "self_attn.q_proj",
          .key = "self_attn.k_proj",
          .value = "self_attn.v_proj",
          .output = "self_attn.o_proj",
          .query_norm = "self_attn.q_norm",
          .key_norm = "self_attn.k_norm",
          .mlp_norm = "post_attention_layernorm",
          .gate = "mlp.gate_proj",
          .up = "mlp.up_proj",
          .down = "mlp.down_proj"};
}

class Loader {
 public:
  Loader(DecoderConfig config, Names names, std::vector<GgufTensor> tensors)
      : config_(std::move(config)), names_(std::move(names)) {
    for (GgufTensor& tensor : tensors) left_.emplace(tensor.name, std::move(tensor));
  }

  DecoderWeights load(bool may_tie) {
    const auto embedding = left_.find(names_.tokens + ".weight");
    if (config_.vocabulary == 0 && embedding != left_.end() && !embedding->second.sizes.empty())
      config_.vocabulary = embedding->second.sizes[0];
    if (left_.contains("rope_freqs.weight")) slow_down(floats("rope_freqs.weight", {std::ssize(config_.frequencies)}));
    const PackedMatrix tokens = pack(take(names_.tokens + ".weight", {config_.vocabulary, config_.width}));
    // A matrix is in memory twice while it is packed, so the two large ones go first.
    const bool is_tied = may_tie && !has(names_.head);
    const PackedMatrix head =
        is_tied ? tokens : pack(take(names_.head + ".weight", {config_.vocabulary, config_.width}));
    std::optional<Tensor> positions;
    if (config_.frequencies.empty()) positions = floats(names_.positions + ".weight", {config_.context, config_.width});
    std::vector<DecoderBlock> blocks;
    while (std::ssize(blocks) < config_.layers)
      blocks.push_back(block(fmt::format("{}.{}.", names_.block, blocks.size())));
    const Norm last = norm(names_.norm, config_.width);
    check_none_left();
    return {config_, tokens, positions, std::move(blocks), last, head};
  }

 private:
  bool has(const std::string& layer) const { return left_.contains(layer + ".weight"); }

  /// Once it has been converted, its part of the file leaves memory.
  GgufTensor take(const std::string& name, const std::vector<int64_t>& sizes) {
    auto entry = left_.extract(name);
    if (!entry) fail<ValueError>("its weights lack '{}'", name);
    GgufTensor& found = entry.mapped();
    found.check_supported();
    if (found.sizes != sizes) {
      fail<ValueError>("'{}' has the shape {}, and the configuration needs {}", name,
                       to_string(Shape(found.sizes.begin(), found.sizes.end())),
                       to_string(Shape(sizes.begin(), sizes.end())));
    }
    if (!found.quantization && !found.stored.is_floating_point())
      fail<ValueError>("'{}' is {}, and not a float", name, gradine::name(found.stored.dtype()));
    return std::move(found);
  }

  Tensor floats(const std::string& name, const std::vector<int64_t>& sizes) {
    return take(name, sizes).values().cast(DType::kFloat32).to(default_device()).realize();
  }

  std::optional<Tensor> bias(const std::string& layer, int64_t size) {
    return left_.contains(layer + ".bias") ? std::optional(floats(layer + ".bias", {size})) : std::nullopt;
  }

  void slow_down(const Tensor& factors) {
    config_.frequencies = (Tensor::from(config_.frequencies) / factors).to_vector<float>();
  }

  Norm norm(const std::string& layer, int64_t size) {
    const Tensor weight = floats(layer + ".weight", {size});
    return {weight, config_.frequencies.empty() ? std::optional(floats(layer + ".bias", {size})) : std::nullopt};
  }

  static PackedMatrix pack(const GgufTensor& tensor, const Slice& rows = {}) {
    return tensor.quantization ? PackedMatrix(tensor.stored[rows], *tensor.quantization)
                               : PackedMatrix(tensor.stored[rows]);
  }

  /// One layer of the file, as a projection for each run of its outputs.
  std::vector<Projection> projections(const std::string& layer, const std::vector<int64_t>& outputs, int64_t inputs) {
    const int64_t total = std::accumulate(outputs.begin(), outputs.end(), int64_t{0});
    GgufTensor weight =
        take(layer + ".weight", names_.blocks_are_transposed ? std::vector{inputs, total} : std::vector{total, inputs});
    if (names_.blocks_are_transposed) weight.stored = weight.stored.T();
    const std::optional<Tensor> added = bias(layer, total);
    std::vector<Projection> runs;
    for (int64_t first = 0; const int64_t count : outputs) {
      const Slice rows{first, first + count};
      runs.push_back({pack(weight, rows), added ? std::optional((*added)[rows].clone().realize()) : std::nullopt});
      first += count;
    }
    return runs;
  }

  DecoderBlock block(const std::string& prefix) {
    const auto projection = [&](const std::string& name, int64_t outputs, int64_t inputs) {
      return projections(prefix + name, {outputs}, inputs)[0];
    };
    const auto head_norm = [&](const std::string& name) {
      return has(prefix + name) ? std::optional(norm(prefix + name, config_.head_size)) : std::nullopt;
    };
    const int64_t width = config_.width;
    const int64_t queries = config_.heads * config_.head_size;
    const int64_t keys = config_.key_heads * config_.head_size;
    const std::vector<Projection> inputs =
        has(prefix + names_.joint) || names_.query.empty()
            ? projections(prefix + names_.joint, {queries, keys, keys}, width)
            : std::vector{projection(names_.query, queries, width), projection(names_.key, keys, width),
                          projection(names_.value, keys, width)};
    return {.attention_norm = norm(prefix + names_.attention_norm, width),
            .query = inputs[0],
            .key = inputs[1],
            .value = inputs[2],
            .output = projection(names_.output, width, queries),
            .query_norm = head_norm(names_.query_norm),
            .key_norm = head_norm(names_.key_norm),
            .mlp_norm = norm(prefix + names_.mlp_norm, width),
            .gate = config_.frequencies.empty() ? std::nullopt
                                                : std::optional(projection(names_.gate, config_.hidden, width)),
            .up = projection(names_.up, config_.hidden, width),
            .down = projection(names_.down, width, config_.hidden)};
  }

  /// A weight that is not used means an architecture that is not this one.
  void check_none_left() const {
    for (const auto& [name, tensor] : left_) {
      const bool is_derived =
          name.ends_with(".attn.bias") || name.ends_with(".masked_bias") || name.ends_with(".inv_freq");
      if (!is_derived)
        fail<ValueError>("its weight {} has no place in the model that its configuration describes", quoted(name));
    }
  }

  DecoderConfig config_;
  Names names_;
  std::map<std::string, GgufTensor> left_;
};

}  // namespace

DecoderWeights load_gguf_decoder(const std::string& path) {
  Gguf file = read_gguf(Source::open(path));
  return naming(
      path, [&] { return Loader(config_from_gguf(file.metadata), gguf_names(), std::move(file.tensors)).load(true); });
}

DecoderWeights load_pretrained_decoder(const std::string& model) {
  const Json json = read_config(model, {"gpt2", "llama", "mistral", "qwen2", "qwen3"});
  const DecoderConfig config = naming(model, [&] { return config_from_json(json); });
  const bool is_gpt2 = config.frequencies.empty();
  std::vector<GgufTensor> tensors;
  for (const auto& [name, tensor] : load_weights(model, is_gpt2 ? "transformer." : "model.")) {
    std::vector<int64_t> sizes;
    for (const Dim& size : tensor.shape()) sizes.push_back(size.value());
    tensors.push_back({name, sizes, {}, tensor, {}});
  }
  return naming(model, [&] {
    return Loader(config, is_gpt2 ? gpt2_names() : llama_names(), std::move(tensors))
        .load(json.get("tie_word_embeddings", is_gpt2));
  });
}

}  // namespace gradine::internal
