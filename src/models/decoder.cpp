#include "models/decoder.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "gradine/context.h"
#include "support/arithmetic.h"

namespace gradine::internal {

/// Rebinding a matrix's tensors to those of one of the same sizes and type lets one jitted function serve every layer.
struct PackedParts {
  static std::vector<Tensor>& of(PackedMatrix& matrix) { return matrix.parts_; }
};

namespace {

/// A prompt runs this many tokens at a time, which is enough to hide the decoding of the weights.
constexpr int64_t kChunk = 256;
constexpr int64_t kLeastCapacity = 1024;

Tensor normalize(const Norm& norm, const Tensor& x, double epsilon) {
  if (norm.bias) return x.layernorm(-1, epsilon) * norm.weight + *norm.bias;
  return x * (x.square().mean(-1, kKeepDim) + epsilon).rsqrt() * norm.weight;
}

Tensor with_bias(const Projection& projection, const Tensor& product) {
  return projection.bias ? product + *projection.bias : product;
}

Tensor project(const Projection& projection, const Tensor& x) { return with_bias(projection, projection.matrix(x)); }

/// For a projection whose inputs are split. This is the only place in a block where devices exchange anything.
Tensor project_back(const DecoderSplit& split, const Projection& projection, const Tensor& x) {
  return with_bias(projection, split.whole(projection.matrix(x)));
}

Tensor count_to(const Dim& count, const std::string& device) { return Tensor::arange(count, {}, 1, {}, device); }

/// The handles to all of a block's tensors, and as text, whatever else its computation depends on.
struct Handles {
  explicit Handles(DecoderBlock& block) {
    add(block.attention_norm, block.query, block.key, block.value, block.output, block.query_norm, block.key_norm,
        block.mlp_norm, block.gate, block.up, block.down);
  }

  std::vector<Tensor*> tensors;
  std::string structure;

 private:
  void add(Tensor& tensor) { tensors.push_back(&tensor); }
  void add(Norm& norm) { add(norm.weight, norm.bias); }
  void add(Projection& projection) {
    for (Tensor& part : PackedParts::of(projection.matrix)) add(part);
    if (projection.matrix.type()) structure += name(*projection.matrix.type());
    add(projection.bias);
  }
  template <class Part>
  void add(std::optional<Part>& part) {
    structure += part ? '+' : '-';
    if (part) add(*part);
  }
  template <class First, class Second, class... Rest>
  void add(First& first, Second& second, Rest&... rest) {
    add(first);
    add(second, rest...);
  }
};

/// The cosines, and the sines with the signs that a rotation gives them, as (tokens, 1, head size).
std::vector<Tensor> rotations(const DecoderConfig& config, const Tensor& places) {
  const Tensor frequencies = Tensor::from(config.frequencies, {config.frequencies.size()}, places.device());
  const Tensor angles = places.cast(DType::kFloat32).reshape({places.size(0), 1, 1}) * frequencies;
  const auto paired = [&](const Tensor& first, const Tensor& second) {
    return Tensor::stack({first, second}, config.pairs_are_adjacent ? -1 : -2).flatten(-2);
  };
  return {paired(angles.cos(), angles.cos()), paired(-angles.sin(), angles.sin())};
}

Tensor rotate(const DecoderConfig& config, const Tensor& heads, const Tensor& cosines, const Tensor& sines) {
  const Tensor partners =
      config.pairs_are_adjacent ? heads.unflatten(-1, {-1, 2}).flip(-1) : heads.unflatten(-1, {2, -1}).flip(-2);
  return heads * cosines + partners.flatten(-2) * sines;
}

/// `queries` is (tokens, heads, head size), and its last token is that of the last key.
Tensor attend(const Tensor& queries, const Tensor& keys, const Tensor& values) {
  const Dim count = queries.size(0);
  const Dim length = keys.size(1);
  const Tensor grouped = queries.unflatten(1, {keys.size(0), -1});
  if (count == 1) return grouped[0].scaled_dot_product_attention(keys, values).reshape({1, -1});
  const Tensor visible =
      count_to(length, keys.device()) <= (count_to(count, keys.device()) + (length - count)).unsqueeze(1);
  const Tensor mixed =
      grouped.permute({1, 2, 0, 3}).scaled_dot_product_attention(keys.unsqueeze(1), values.unsqueeze(1), visible);
  return mixed.permute({2, 0, 1, 3}).flatten(1);
}

}  // namespace

Decoder::Decoder(DecoderWeights weights) : weights_(std::move(weights)) {}

void Decoder::reserve(int64_t length) {
  if (length <= capacity_) return;
  const auto doubled = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const int64_t capacity = std::min(std::max(doubled, kLeastCapacity), config().context);
  const Shape shape{config().key_heads, capacity, config().head_size};
  const auto blank = [&] {
    return split().dealt(Tensor::zeros(shape, DType::kFloat32, split().device()), split().by_heads());
  };
  for (size_t layer = 0; layer < weights_.blocks.size(); ++layer) {
    if (layer == caches_.size()) caches_.push_back({blank(), blank()});
    for (Tensor* cache : {&caches_[layer].keys, &caches_[layer].values})
      *cache = cache->pad_to(shape).clone().realize();
  }
  capacity_ = capacity;
}

Tensor Decoder::on_devices(const std::vector<int32_t>& numbers) const {
  return Tensor::from(numbers, {numbers.size()}, split().device());
}

Tensor Decoder::run_block(size_t layer, const std::vector<Tensor>& inputs, const Dim& position) {
  const Handles handles(weights_.blocks[layer]);
  Jit::Values arguments{{caches_[layer].keys, caches_[layer].values}, {position}, handles.structure};
  arguments.tensors.insert(arguments.tensors.end(), inputs.begin(), inputs.end());
  for (const Tensor* weight : handles.tensors) arguments.tensors.push_back(*weight);

  const auto body = [&](const Jit::Values& given) -> Jit::Values {
    DecoderBlock block = weights_.blocks[layer];
    auto next = given.tensors.end() - std::ssize(handles.tensors);
    for (Tensor* weight : Handles(block).tensors) *weight = *next++;
    const auto norm = [&](const Norm& each, const Tensor& x) { return normalize(each, x, config().epsilon); };

    Tensor x = given.tensors[2];
    const Tensor seen = norm(block.attention_norm, x);
    const auto heads = [&](const Projection& projection) {
      return project(projection, seen).unflatten(-1, {-1, config().head_size});
    };
    const auto placed = [&](const Projection& projection, const std::optional<Norm>& own) {
      const Tensor normed = own ? norm(*own, heads(projection)) : heads(projection);
      return weights_.positions ? normed : rotate(config(), normed, given.tensors[3], given.tensors[4]);
    };
    const auto remembered = [&, first = given.dims[0]](const Tensor& cache, const Tensor& fresh) {
      cache[{Slice{}, Slice{first, first + x.size(0)}}].assign(fresh.transpose(0, 1));
      return cache[{Slice{}, Slice{0, first + x.size(0)}}];
    };
    const Tensor keys = remembered(given.tensors[0], placed(block.key, block.key_norm));
    const Tensor values = remembered(given.tensors[1], heads(block.value));
    x = x + project_back(split(), block.output, attend(placed(block.query, block.query_norm), keys, values));

    const Tensor mixed = norm(block.mlp_norm, x);
    const Tensor up = project(block.up, mixed);
    const Tensor hidden = block.gate ? project(*block.gate, mixed).silu() * up : up.gelu(config().gelu);
    x = x + project_back(split(), block.down, hidden);
    realize({x, given.tensors[0], given.tensors[1]});
    return {{x}, {}, {}};
  };
  return block_.call(arguments, body).tensors[0];
}

Tensor Decoder::run_blocks(std::span<const int32_t> ids, int64_t position) {
  const Dim first = Variable("position", 0, capacity_ - 1).bind(position);
  const Dim count = ids.size() == 1 ? Dim(1) : Variable("count", 2, std::min(kChunk, capacity_)).bind(std::ssize(ids));
  std::vector<int32_t> padded(ids.begin(), ids.end());
  padded.resize(count.max());
  const auto embed = [&](const Jit::Values& given) -> Jit::Values {
    const Dim& length = given.dims[1];
    const Tensor places = count_to(length, split().device()) + given.dims[0];
    const Tensor x = weights_.tokens.rows(given.tensors[0][Slice{0, length}]);
    std::vector<Tensor> results{split().whole(weights_.positions ? x + weights_.positions->rows(places) : x)};
    if (!weights_.positions) std::ranges::copy(rotations(config(), places), std::back_inserter(results));
    for (Tensor& result : results) result = result.clone();
    realize(results);
    return {results, {}, {}};
  };
  std::vector<Tensor> inputs = embed_.call({{on_devices(padded)}, {first, count}, {}}, embed).tensors;
  for (size_t layer = 0; layer < weights_.blocks.size(); ++layer) inputs[0] = run_block(layer, inputs, first);
  return inputs[0];
}

Tensor Decoder::feed(std::span<const int32_t> ids, int64_t position, int64_t count) {
  const Context inference(
      {{"DEV", split().first_device()}, {"TRAINING", 0}, {"DEFAULT_FLOAT", DType::kFloat32}, {"SUM_DTYPE", ""}});
  const int64_t length = std::ssize(ids);
  reserve(position + length);
  const auto head = [&](const Tensor& x) {
    return split().whole(weights_.head(normalize(weights_.norm, x, config().epsilon))).clone().realize();
  };
  const int64_t chunk = ceil_divide(length, ceil_divide(length, kChunk));
  std::vector<Tensor> wanted;
  for (int64_t start = 0; start < length; start += chunk) {
    const int64_t size = std::min(chunk, length - start);
    const Tensor x = run_blocks(ids.subspan(start, size), position + start);
    const int64_t skipped = std::max<int64_t>(length - count - start, 0);
    if (skipped >= size) continue;
    // The rows are named by a tensor, so that no length needs a kernel of its own.
    std::vector<int32_t> rows(size - skipped);
    std::iota(rows.begin(), rows.end(), skipped);
    wanted.push_back(size == 1 ? x : x[on_devices(rows)].realize());
  }
  const auto last = [&](const Jit::Values& given) { return Jit::Values{{head(given.tensors[0])}, {}, {}}; };
  const Tensor logits = count > 1 ? head(Tensor::cat(wanted)) : head_.call({wanted, {}, {}}, last).tensors[0];
  return logits.to(split().first_device());
}

}  // namespace gradine::internal
