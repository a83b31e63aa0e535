// A published model's configuration and weights, from a folder or from the hub.
#pragma once

#include <map>
#include <string>

#include "gradine/state.h"
#include "io/json.h"

namespace gradine::internal {

/// The path of a file that `model` must have.
std::string required_file(const std::string& model, const std::string& file);

/// config.json, whose "model_type" must be one of `types`.
Json read_config(const std::string& model, const std::vector<std::string>& types);

/// From safetensors or a PyTorch checkpoint, whole or in shards. `prefix`, such as "bert.", is taken off the names that
/// have it.
std::map<std::string, Tensor> load_weights(const std::string& model, std::string_view prefix = {});

class Weights {
 public:
  explicit Weights(const std::string& model, std::string_view prefix = {});

  bool has(const std::string& name) const { return tensors_.contains(name); }
  /// It must have this shape. It is given once, so that its file's pages are let go when it has been converted.
  Tensor take(const std::string& name, const Shape& shape);

 private:
  std::string model_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace gradine::internal
