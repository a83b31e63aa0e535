// He et al., "Deep residual learning for image recognition".
#include "gradine/models/resnet.h"

#include <cmath>

#include "gradine/context.h"
#include "gradine/nn.h"
#include "io/display.h"
#include "models/layout.h"
#include "support/fail.h"

namespace gradine::models {
namespace {

using namespace internal;

constexpr std::string_view kPrefix = "resnet.";
constexpr int64_t kMostStages = 16, kMostBlocksInStage = 1024, kBottleneckRatio = 4;

/// A convolution and the batch norm after it.
struct Unit {
  std::string name;
  int64_t inputs, outputs, kernel, stride;
};

struct Block {
  std::vector<Unit> units;
  std::optional<Unit> shortcut;
};

Unit stem_of(const ResNetConfig& config) {
  return {"resnet.embedder.embedder", checked_size("num_channels", config.num_channels),
          checked_size("embedding_size", config.embedding_size), 7, 2};
}

Block block_of(const ResNetConfig& config, const std::string& name, int64_t inputs, int64_t outputs, int64_t stride) {
  Block block;
  if (config.layer_type == "basic") {
    block.units = {{name + "layer.0", inputs, outputs, 3, stride}, {name + "layer.1", outputs, outputs, 3, 1}};
  } else if (config.layer_type == "bottleneck") {
    const int64_t narrow = checked_size("a quarter of each of hidden_sizes", outputs / kBottleneckRatio);
    const int64_t first_stride = config.downsample_in_bottleneck ? stride : 1;
    block.units = {{name + "layer.0", inputs, narrow, 1, first_stride},
                   {name + "layer.1", narrow, narrow, 3, stride / first_stride},
                   {name + "layer.2", narrow, outputs, 1, 1}};
  } else {
    fail<ValueError>("layer_type must be basic or bottleneck, not {}", quoted(config.layer_type));
  }
  if (inputs != outputs || stride != 1) block.shortcut = {name + "shortcut", inputs, outputs, 1, stride};
  return block;
}

std::vector<Block> blocks_of(const ResNetConfig& config) {
  const int64_t stages = checked_size("the length of depths", std::ssize(config.depths), kMostStages);
  if (std::ssize(config.hidden_sizes) != stages)
    fail<ValueError>("there are {} depths and {} hidden_sizes", stages, config.hidden_sizes.size());
  std::vector<Block> blocks;
  int64_t inputs = config.embedding_size;
  for (int64_t stage = 0; stage < stages; ++stage) {
    const int64_t outputs = checked_size("each of hidden_sizes", config.hidden_sizes[stage]);
    const int64_t depth = checked_size("each of depths", config.depths[stage], kMostBlocksInStage);
    for (int64_t index = 0; index < depth; ++index, inputs = outputs) {
      const bool halves = index == 0 && (stage > 0 || config.downsample_in_first_stage);
      const std::string name = fmt::format("resnet.encoder.stages.{}.layers.{}.", stage, index);
      blocks.push_back(block_of(config, name, inputs, outputs, halves ? 2 : 1));
    }
  }
  return blocks;
}

Layout layout_of(const ResNetConfig& config) {
  std::vector<Unit> units{stem_of(config)};
  for (const Block& block : blocks_of(config)) {
    units.insert(units.end(), block.units.begin(), block.units.end());
    if (block.shortcut) units.push_back(*block.shortcut);
  }
  Layout layout;
  for (const Unit& unit : units) {
    layout.push_back({unit.name + ".convolution.weight", {unit.outputs, unit.inputs, unit.kernel, unit.kernel}});
    for (const char* part : {"weight", "bias", "running_mean", "running_var"})
      layout.push_back({unit.name + ".normalization." + part, {unit.outputs}});
    layout.push_back({unit.name + ".normalization.num_batches_tracked", {}});
  }
  if (!config.labels.empty()) {
    layout.push_back({"classifier.1.weight", {config.labels.size(), config.hidden_sizes.back()}});
    layout.push_back({"classifier.1.bias", {config.labels.size()}});
  }
  return layout;
}

Tensor initial_value(const std::string& name, const Shape& shape) {
  if (name.ends_with("num_batches_tracked")) return Tensor::zeros(shape, DType::kInt64);
  if (shape.size() == 1)
    return Tensor::full(shape, name.ends_with("weight") || name.ends_with("var") ? 1 : 0, DType::kFloat32);
  if (shape.size() == 2) return Tensor::normal(shape, 0, 0.01, DType::kFloat32);
  const auto fan_out = static_cast<double>((shape[0] * shape[2] * shape[3]).value());
  return Tensor::normal(shape, 0, std::sqrt(2 / fan_out), DType::kFloat32);
}

/// `known`, and initial values for the tensors that it lacks.
nn::State completed(const ResNetConfig& config, std::map<std::string, Tensor> known) {
  for (const auto& [name, shape] : layout_of(config)) {
    if (!known.contains(name)) known.emplace(name, initial_value(name, shape));
    if (name.find(".running_") != std::string::npos || shape.empty()) known.at(name).is_param_(false);
  }
  return {known.begin(), known.end()};
}

std::vector<std::string> read_labels(const Json& json) {
  const Json* names = json.find("id2label");
  // transformers leaves its default out.
  if (names == nullptr) return {"LABEL_0", "LABEL_1"};
  std::vector<std::string> labels(names->as<Json::Object>("id2label").size());
  const std::map<std::string, Json> by_id(names->as<Json::Object>().begin(), names->as<Json::Object>().end());
  for (size_t id = 0; id < labels.size(); ++id) {
    const auto found = by_id.find(std::to_string(id));
    if (found == by_id.end()) fail<ValueError>("id2label has no label {}", id);
    labels[id] = found->second.as<std::string>("a label");
  }
  return labels;
}

ResNetConfig parse_config(const Json& json) {
  if (const auto activation = json.get<std::string>("hidden_act", "relu"); activation != "relu")
    fail<ValueError>("hidden_act is {}, and only relu is supported", quoted(activation));
  ResNetConfig config;
  const auto read = [&]<class Value>(std::string_view key, Value& value) { value = json.get(key, value); };
  read("num_channels", config.num_channels);
  read("embedding_size", config.embedding_size);
  read("layer_type", config.layer_type);
  read("downsample_in_first_stage", config.downsample_in_first_stage);
  read("downsample_in_bottleneck", config.downsample_in_bottleneck);
  for (const auto& [key, sizes] : {std::pair{"hidden_sizes", &config.hidden_sizes}, {"depths", &config.depths}}) {
    if (json.find(key) == nullptr) continue;
    sizes->clear();
    for (const Json& size : json.get<Json::Array>(key)) sizes->push_back(size.as<int64_t>(key));
  }
  config.labels = read_labels(json);
  layout_of(config);
  return config;
}

ResNet load(const std::string& model) {
  const Json json = read_config(model, {"resnet"});
  ResNetConfig config = reading(model, "config.json", [&] { return parse_config(json); });
  Weights weights(model, kPrefix);
  if (!weights.has("classifier.1.weight")) config.labels.clear();
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, shape] : layout_of(config)) {
    const std::string saved = name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0);
    // Nothing depends on the count of batches, which many files leave out.
    if (!shape.empty()) tensors.emplace(name, take_float(weights, saved, shape));
  }
  return {config, completed(config, std::move(tensors))};
}

Tensor apply(const Unit& unit, const std::map<std::string, Tensor>& weights, const Tensor& x) {
  constexpr double kEpsilon = 1e-5;
  const Tensor& kernel = weights.at(unit.name + ".convolution.weight");
  const Tensor y = x.conv2d(kernel, {}, {.stride = unit.stride, .padding = unit.kernel / 2});
  const auto part = [&](const char* name) { return weights.at(unit.name + ".normalization." + name); };
  if (!settings().training) {
    // A replay reuses these two, which leaves one multiply-add in the convolution's kernel, as a bias would.
    const Tensor scale = part("weight") * (part("running_var") + kEpsilon).rsqrt();
    const Tensor shift = part("bias") - part("running_mean") * scale;
    return y * scale.reshape({-1, 1, 1}) + shift.reshape({-1, 1, 1});
  }
  nn::BatchNorm norm(unit.outputs, kEpsilon, false, false);
  norm.weight = part("weight");
  norm.bias = part("bias");
  norm.running_mean = part("running_mean");
  norm.running_var = part("running_var");
  norm.num_batches_tracked = part("num_batches_tracked");
  return norm(y);
}

}  // namespace

ResNet::ResNet(const ResNetConfig& config) : ResNet(config, completed(config, {})) {}

ResNet::ResNet(const std::string& model) : ResNet(load(model)) {}

ResNet::ResNet(ResNetConfig config, const nn::State& weights)
    : config_(std::move(config)), weights_(select_tensors("ResNet", layout_of(config_), weights)) {}

Tensor ResNet::features(const Tensor& pixels) const {
  check_pixels("ResNet", pixels, config_.num_channels);
  Tensor x = apply(stem_of(config_), weights_, pixels).relu().max_pool2d(3, {.stride = 2, .padding = 1});
  for (const Block& block : blocks_of(config_)) {
    Tensor branch = apply(block.units.front(), weights_, x);
    for (const Unit& unit : std::span(block.units).subspan(1)) branch = apply(unit, weights_, branch.relu());
    x = (branch + (block.shortcut ? apply(*block.shortcut, weights_, x) : x)).relu();
  }
  return x.mean({2, 3});
}

Tensor ResNet::operator()(const Tensor& pixels) const {
  if (config_.labels.empty())
    fail<ValueError>("ResNet: this model has no classifier; `features` needs none, and `with_labels` adds one");
  return features(pixels).linear(weights_.at("classifier.1.weight").T(), weights_.at("classifier.1.bias"));
}

ResNet ResNet::with_labels(std::vector<std::string> labels) const {
  ResNetConfig config = config_;
  config.labels = std::move(labels);
  std::map<std::string, Tensor> body = weights_;
  std::erase_if(body, [](const auto& named) { return !named.first.starts_with(kPrefix); });
  return {config, completed(config, std::move(body))};
}

}  // namespace gradine::models
