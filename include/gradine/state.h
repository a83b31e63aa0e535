// Tensors by name: what layers, models and optimisers list so that they can be trained, saved and restored.
//
//     struct Model {
//       nn::Linear hidden{784, 128}, head{128, 10};
//       nn::State state() const { return nn::collect({{"hidden", hidden}, {"head", head}}); }
//     };
//     optim::Adam optimizer(nn::parameters(model));
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gradine/tensor.h"

namespace gradine::nn {

/// Handles to an object's own tensors, under names such as "blocks.0.weight".
using State = std::vector<std::pair<std::string, Tensor>>;

/// The state of a tensor, of anything with `state()`, or of an optional or a container of such.
struct Part {
  template <class T>
  Part(const std::string& name, const T& part) {
    add(name, part);
  }

  State state;

 private:
  template <class T>
  void add(const std::string& name, const T& part) {
    const std::string prefix = name.empty() ? name : name + ".";
    if constexpr (std::same_as<T, Tensor>) {
      state.emplace_back(name, part);
    } else if constexpr (requires { part.state(); }) {
      for (const auto& [inner, tensor] : part.state()) state.emplace_back(prefix + inner, tensor);
    } else if constexpr (requires { part.has_value(); }) {
      if (part) add(name, *part);
    } else {
      size_t position = 0;
      for (const auto& item : part) add(prefix + std::to_string(position++), item);
    }
  }
};

State collect(std::initializer_list<Part> parts);

/// Every tensor of the given layers or models. An optimiser updates those for which `is_param` holds.
template <class... Layers>
std::vector<Tensor> parameters(const Layers&... layers) {
  std::vector<Tensor> tensors;
  for (const auto& named : collect({Part("", layers)...})) tensors.push_back(named.second);
  return tensors;
}

/// Gives each tensor of `state` a copy of the saved value of the same name, in the saved dtype. Unless `strict` is
/// off, a missing name is an error. After an error nothing has changed.
void load_state(const State& state, const State& saved, bool strict = true);

}  // namespace gradine::nn
