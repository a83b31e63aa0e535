#include "cli/onnx_inputs.h"

#include <fmt/ranges.h>

#include <optional>
#include <set>
#include <string_view>

#include "io/display.h"
#include "support/fail.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

using Port = nn::OnnxRunner::Port;

struct GivenDim {
  std::string name;
  int64_t least;
  int64_t most;
};

std::optional<GivenDim> parse_dim(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string_view::npos) return std::nullopt;
  const std::string_view range = text.substr(equals + 1);
  const size_t colon = range.find(':');
  const std::optional<int32_t> least = whole_number<int32_t>(range.substr(0, colon));
  const std::optional<int32_t> most =
      colon == std::string_view::npos ? least : whole_number<int32_t>(range.substr(colon + 1));
  if (!least || !most || *least > *most) return std::nullopt;
  return GivenDim{std::string(text.substr(0, equals)), *least, *most};
}

/// By axis.
std::map<size_t, std::string> open_sizes_of(const Port& input) {
  std::map<size_t, std::string> names;
  for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    if (const auto* name = std::get_if<std::string>(&(*input.shape)[axis]))
      names[axis] = name->empty() ? fmt::format("{}.{}", input.name, axis) : *name;
  }
  return names;
}

}  // namespace

bool is_fixed_dim(const std::string& text) {
  const std::optional<GivenDim> dim = parse_dim(text);
  return dim && dim->least == dim->most;
}

bool is_dim(const std::string& text) { return parse_dim(text).has_value(); }

OpenSizes::OpenSizes(const std::vector<Port>& inputs, const std::vector<std::string>& dims) {
  std::set<std::string> names;
  for (const Port& input : inputs) {
    for (const auto& [axis, name] : open_sizes_of(input)) names.insert(name);
  }
  for (const std::string& text : dims) {
    const auto [name, least, most] = parse_dim(text).value();
    if (!names.contains(name)) {
      fail<ValueError>("--dim: the model's inputs have no size called {}; they leave {} open", quoted(name),
                       names.empty() ? "none" : printable(fmt::to_string(fmt::join(names, ", "))));
    }
    if (!sizes_.emplace(name, least == most ? Dim(most) : Variable(name, least, most).bind(most)).second)
      fail<ValueError>("--dim: {} is given twice", quoted(name));
    from_options_.insert(name);
  }
}

void OpenSizes::learn(const Port& input, const Tensor& given) {
  for (const auto& [axis, name] : open_sizes_of(input)) {
    if (given.shape().size() != input.shape->size()) return;
    const Dim& size = given.shape()[axis];
    const bool is_new = sizes_.emplace(name, size).second;
    if (!is_new && from_options_.contains(name) && sizes_.at(name) != size) {
      fail<ValueError>("--dim: {} is given as {}, and is {} in the input {}", quoted(name), sizes_.at(name).value(),
                       size.value(), quoted(input.name));
    }
  }
}

std::vector<Shape> OpenSizes::shapes_of(const std::vector<Port>& inputs) const {
  std::vector<Shape> shapes;
  std::set<std::string> lacking;
  for (const Port& input : inputs) {
    if (input.is_sequence || !input.shape || !input.dtype) {
      fail<ValueError>("the input {} cannot be made up: it is not declared as a tensor with a dtype and a shape",
                       quoted(input.name));
    }
    const std::map<size_t, std::string> open = open_sizes_of(input);
    Shape& shape = shapes.emplace_back();
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      if (!open.contains(axis)) {
        shape.emplace_back(std::get<int64_t>((*input.shape)[axis]));
      } else if (const auto known = sizes_.find(open.at(axis)); known != sizes_.end()) {
        shape.push_back(known->second);
      } else {
        lacking.insert(fmt::format("--dim {}=N", printable(open.at(axis))));
      }
    }
  }
  if (!lacking.empty()) fail<ValueError>("the model's inputs leave sizes open: give {}", fmt::join(lacking, " "));
  return shapes;
}

}  // namespace gradine::internal
