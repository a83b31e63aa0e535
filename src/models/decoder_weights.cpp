// Finds a decoder's weights under the names that GGUF, GPT-2 and Llama give them, and packs them.
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "io/display.h"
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

/// What stands in for a file.
struct Blanks {
  DType dtype;
  /// How the names end of those weights that the model has and that others lack.
  std::vector<std::string> endings;
};

Blanks blanks_for(const Json& json, bool is_tied) {
  const auto dtype_name = json.get("dtype", json.get<std::string>("torch_dtype", "float32"));
  const std::optional<DType> dtype = parse_dtype(dtype_name);
  if (!dtype) fail<ValueError>("its dtype {} is unknown", quoted(dtype_name));
  const std::string& type = json.get<std::string>("model_type");
  std::vector<std::string> endings;
  if (!is_tied) endings.emplace_back("lm_head.weight");
  if (type == "gpt2") endings.emplace_back(".bias");
  if (type == "qwen3") endings.emplace_back("_norm.weight");
  if (type == "qwen2" || json.get("attention_bias", false))
    endings.insert(endings.end(), {"q_proj.bias", "k_proj.bias", "v_proj.bias"});
  if (json.get("attention_bias", false)) endings.emplace_back("o_proj.bias");
  if (json.get("mlp_bias", false)) endings.insert(endings.end(), {"gate_proj.bias", "up_proj.bias", "down_proj.bias"});
  return {*dtype, endings};
}

/// The most elements that share a block in any layer of this name.
int64_t largest_block(const std::vector<GgufTensor>& tensors, const std::string& layer) {
  int64_t largest = 1;
  for (const GgufTensor& tensor : tensors) {
    if (tensor.quantization && tensor.name.ends_with("." + layer + ".weight"))
      largest = std::max(largest, block_size(*tensor.quantization).elements);
  }
  return largest;
}

class Loader {
 public:
  Loader(DecoderConfig config, Names names, std::vector<GgufTensor> tensors, int64_t shards,
         std::optional<Blanks> blanks = {})
      : config_(std::move(config)),
        names_(std::move(names)),
        split_(config_, shards, {largest_block(tensors, names_.output), largest_block(tensors, names_.down)}),
        blanks_(std::move(blanks)) {
    for (GgufTensor& tensor : tensors) left_.emplace(tensor.name, std::move(tensor));
  }

  DecoderWeights load(bool may_tie) {
    const auto embedding = left_.find(names_.tokens + ".weight");
    if (config_.vocabulary == 0 && embedding != left_.end() && !embedding->second.sizes.empty())
      config_.vocabulary = embedding->second.sizes[0];
    if (left_.contains("rope_freqs.weight")) slow_down(floats("rope_freqs.weight", {std::ssize(config_.frequencies)}));
    const PackedMatrix tokens = table(names_.tokens, config_.vocabulary);
    // A matrix is in memory twice while it is packed, so the two large ones go first.
    const PackedMatrix head = may_tie && !has(names_.head) ? tokens : table(names_.head, config_.vocabulary);
    std::optional<PackedMatrix> positions;
    if (config_.frequencies.empty()) positions = table(names_.positions, config_.context);
    std::vector<DecoderBlock> blocks;
    while (std::ssize(blocks) < config_.layers)
      blocks.push_back(block(fmt::format("{}.{}.", names_.block, blocks.size())));
    const Norm last = norm(names_.norm, config_.width);
    check_none_left();
    DecoderConfig with_copies = config_;
    with_copies.key_heads *= split_.key_copies();
    return {with_copies, split_, tokens, positions, std::move(blocks), last, head};
  }

 private:
  /// Some of the outputs of a layer of the file, which has each of their heads once.
  struct Outputs {
    int64_t count;
    int64_t copies = 1;
  };

  bool contains(const std::string& name) const {
    if (!blanks_) return left_.contains(name);
    return std::ranges::any_of(blanks_->endings, [&](const std::string& ending) { return name.ends_with(ending); });
  }
  bool has(const std::string& layer) const { return contains(layer + ".weight"); }

  /// Once it has been converted, its part of the file leaves memory.
  GgufTensor take(const std::string& name, const std::vector<int64_t>& sizes) {
    if (blanks_)
      return {name, sizes, {}, Tensor::zeros(Shape(sizes.begin(), sizes.end()), blanks_->dtype, split_.device()), {}};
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
    return take(name, sizes).values().cast(DType::kFloat32).to(split_.device()).realize();
  }

  std::optional<Tensor> bias(const std::string& layer, int64_t size) {
    return contains(layer + ".bias") ? std::optional(floats(layer + ".bias", {size})) : std::nullopt;
  }

  void slow_down(const Tensor& factors) {
    config_.frequencies =
        (Tensor::from(config_.frequencies, factors.shape(), factors.device()) / factors).to_vector<float>();
  }

  Norm norm(const std::string& layer, int64_t size) {
    const Tensor weight = floats(layer + ".weight", {size});
    return {weight, config_.frequencies.empty() ? std::optional(floats(layer + ".bias", {size})) : std::nullopt};
  }

  static PackedMatrix pack(const Tensor& stored, std::optional<Quantization> type, const MatrixSplit& split) {
    return type ? PackedMatrix(stored, *type, split) : PackedMatrix(stored, split);
  }

  PackedMatrix table(const std::string& layer, int64_t rows) {
    const GgufTensor weight = take(layer + ".weight", {rows, config_.width});
    return pack(weight.stored, weight.quantization, split_.by_rows());
  }

  Tensor rows_of(const Tensor& x, int64_t first, const Outputs& outputs) const {
    const Tensor rows = x[Slice{first, first + outputs.count}];
    if (outputs.copies == 1) return rows;
    return rows.unflatten(0, {-1, config_.head_size}).repeat_interleave(outputs.copies, 0).flatten(0, 1);
  }

  /// One layer of the file, as a projection for each of `parts`.
  std::vector<Projection> projections(const std::string& layer, const std::vector<Outputs>& parts, int64_t inputs,
                                      const MatrixSplit& split) {
    int64_t total = 0;
    for (const Outputs& part : parts) total += part.count;
    GgufTensor weight =
        take(layer + ".weight", names_.blocks_are_transposed ? std::vector{inputs, total} : std::vector{total, inputs});
    if (names_.blocks_are_transposed) weight.stored = weight.stored.T();
    const std::optional<Tensor> added = bias(layer, total);
    std::vector<Projection> found;
    for (int64_t first = 0; const Outputs& part : parts) {
      found.push_back({pack(rows_of(weight.stored, first, part), weight.quantization, split), std::nullopt});
      if (added) found.back().bias = split_.dealt(rows_of(*added, first, part), split).clone().realize();
      first += part.count;
    }
    return found;
  }

  DecoderBlock block(const std::string& prefix) {
    const int64_t width = config_.width;
    const auto widening = [&](const std::string& name, const Outputs& outputs, const MatrixSplit& split) {
      return projections(prefix + name, {outputs}, width, split)[0];
    };
    const auto narrowing = [&](const std::string& name, int64_t inputs, const MatrixSplit& split) {
      return projections(prefix + name, {{width}}, inputs, {split.devices, 1, split.runs})[0];
    };
    const auto head_norm = [&](const std::string& name) {
      return has(prefix + name) ? std::optional(norm(prefix + name, config_.head_size)) : std::nullopt;
    };
    const Outputs queries{config_.heads * config_.head_size};
    const Outputs keys{config_.key_heads * config_.head_size, split_.key_copies()};
    const Outputs hidden{config_.hidden};
    const MatrixSplit by_heads = split_.by_heads();
    const MatrixSplit by_hidden = split_.by_hidden();
    const std::vector<Projection> inputs =
        has(prefix + names_.joint) || names_.query.empty()
            ? projections(prefix + names_.joint, {queries, keys, keys}, width, by_heads)
            : std::vector{widening(names_.query, queries, by_heads), widening(names_.key, keys, by_heads),
                          widening(names_.value, keys, by_heads)};
    return {
        .attention_norm = norm(prefix + names_.attention_norm, width),
        .query = inputs[0],
        .key = inputs[1],
        .value = inputs[2],
        .output = narrowing(names_.output, queries.count, by_heads),
        .query_norm = head_norm(names_.query_norm),
        .key_norm = head_norm(names_.key_norm),
        .mlp_norm = norm(prefix + names_.mlp_norm, width),
        .gate = config_.frequencies.empty() ? std::nullopt : std::optional(widening(names_.gate, hidden, by_hidden)),
        .up = widening(names_.up, hidden, by_hidden),
        .down = narrowing(names_.down, hidden.count, by_hidden)};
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
  DecoderSplit split_;
  std::optional<Blanks> blanks_;
  std::map<std::string, GgufTensor> left_;
};

/// What config.json says.
struct Description {
  explicit Description(const std::string& model)
      : json(read_config(model, {"gpt2", "llama", "mistral", "qwen2", "qwen3"})),
        config(naming(model, [&] { return config_from_json(json); })) {}

  bool is_gpt2() const { return config.frequencies.empty(); }
  bool may_tie() const { return json.get("tie_word_embeddings", is_gpt2()); }
  Names names() const { return is_gpt2() ? gpt2_names() : llama_names(); }

  Json json;
  DecoderConfig config;
};

}  // namespace

std::optional<std::string> single_file(const std::string& model) {
  struct stat status{};
  if (stat(model.c_str(), &status) == 0) return S_ISDIR(status.st_mode) ? std::nullopt : std::optional(model);
  if (!model.ends_with(".gguf")) return std::nullopt;
  const size_t owner_end = model.find('/');
  const size_t name_end = model.find('/', owner_end + 1);
  const bool is_local = name_end == std::string::npos || model.starts_with('.') || model.starts_with('/') ||
                        stat(model.substr(0, owner_end).c_str(), &status) == 0;
  return is_local ? model : required_file(model.substr(0, name_end), model.substr(name_end + 1));
}

DecoderWeights load_gguf_decoder(const std::string& path, int64_t shards) {
  Gguf file = read_gguf(Source::open(path));
  return naming(path, [&] {
    return Loader(config_from_gguf(file.metadata), gguf_names(), std::move(file.tensors), shards).load(true);
  });
}

DecoderWeights load_pretrained_decoder(const std::string& model, int64_t shards) {
  const Description described(model);
  std::vector<GgufTensor> tensors;
  for (const auto& [name, tensor] : load_weights(model, described.is_gpt2() ? "transformer." : "model.")) {
    std::vector<int64_t> sizes;
    for (const Dim& size : tensor.shape()) sizes.push_back(size.value());
    tensors.push_back({name, sizes, {}, tensor, {}});
  }
  return naming(model, [&] {
    return Loader(described.config, described.names(), std::move(tensors), shards).load(described.may_tie());
  });
}

DecoderWeights blank_decoder(const std::string& model, int64_t shards) {
  const Description described(model);
  return naming(model, [&] {
    const Blanks blanks = blanks_for(described.json, described.may_tie());
    return Loader(described.config, described.names(), {}, shards, blanks).load(described.may_tie());
  });
}

}  // namespace gradine::internal
