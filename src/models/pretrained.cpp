#include "models/pretrained.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "gradine/files.h"
#include "gradine/hub.h"
#include "io/display.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

std::string find_weights(const std::string& model) {
  for (const std::string file : {"model.safetensors", "pytorch_model.bin"}) {
    if (const std::optional<std::string> whole = model_file(model, file)) return *whole;
    const std::optional<std::string> index = model_file(model, file + ".index.json");
    if (!index) continue;
    const Json contents = Json::read(*index);
    std::map<std::string, std::string> shards;
    for (const auto& [tensor, shard] : contents.get<Json::Object>("weight_map")) {
      const std::string& name = shard.as<std::string>(tensor);
      if (!shards.contains(name)) shards[name] = required_file(model, name);
    }
    return *index;
  }
  fail<ValueError>("{}: it has neither model.safetensors nor pytorch_model.bin", model);
}

}  // namespace

std::string required_file(const std::string& model, const std::string& file) {
  const std::optional<std::string> path = model_file(model, file);
  if (!path) fail<ValueError>("{}: it has no {}", model, file);
  return *path;
}

Json read_config(const std::string& model, const std::vector<std::string>& types) {
  Json config = Json::read(required_file(model, "config.json"));
  const auto type = config.get<std::string>("model_type", "");
  if (std::ranges::count(types, type) == 0)
    fail<ValueError>("{}: its model_type is {}, and must be {}", model, quoted(type), fmt::join(types, " or "));
  return config;
}

std::map<std::string, Tensor> load_weights(const std::string& model, std::string_view prefix) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, tensor] : load_tensors(find_weights(model)))
    tensors.emplace(name.substr(name.starts_with(prefix) ? prefix.size() : 0), tensor);
  return tensors;
}

Weights::Weights(const std::string& model, std::string_view prefix)
    : model_(model), tensors_(load_weights(model, prefix)) {}

Tensor Weights::take(const std::string& name, const Shape& shape) {
  auto entry = tensors_.extract(name);
  if (!entry) fail<ValueError>("{}: its weights lack '{}'", model_, name);
  if (entry.mapped().shape() != shape) {
    fail<ValueError>("{}: '{}' has the shape {}, and the configuration needs {}", model_, name,
                     to_string(entry.mapped().shape()), to_string(shape));
  }
  return entry.mapped();
}

}  // namespace gradine::internal
