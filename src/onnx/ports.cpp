#include "onnx/ports.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "io/display.h"
#include "support/fail.h"

namespace gradine::internal::onnx {
namespace {

using Port = nn::OnnxRunner::Port;

/// Memory is planned for at least this length, unless a batch of it has more than so many tokens.
constexpr int64_t kUsualLength = 512;
constexpr int64_t kUsualTokens = 2048;

std::string described(const Port& port) {
  std::string text = port.is_sequence ? "a sequence of " : "";
  text += port.dtype ? name(*port.dtype) : (port.is_sequence ? "tensors" : "a tensor");
  return port.shape ? text + " " + printable(declared_shape(port)) : text;
}

class Checker {
 public:
  explicit Checker(const std::string& device) : device_(device) {}

  Value check(const Port& port, const nn::OnnxRunner::Value& given) {
    const auto* tensor = std::get_if<Tensor>(&given);
    if ((tensor == nullptr) != port.is_sequence) {
      fail<TypeError>("the input {} must be {}, not {}", quoted(port.name), described(port),
                      tensor == nullptr ? "a sequence" : "a tensor");
    }
    if (tensor != nullptr) return check_tensor(port, *tensor);
    Value::Sequence items;
    for (const Tensor& item : std::get<Value::Sequence>(given)) items.push_back(check_tensor(port, item));
    return Value(std::move(items));
  }

 private:
  Tensor check_tensor(const Port& port, const Tensor& x) {
    const auto complaint = [&] {
      return fmt::format("the input {} must be {}, but is {} {}", quoted(port.name), described(port), name(x.dtype()),
                         to_string(x.shape()));
    };
    if (port.dtype && port.dtype != x.dtype()) throw TypeError(complaint());
    if (!port.shape) return x.to(device_);
    if (port.shape->size() != x.shape().size()) throw ValueError(complaint());
    for (size_t axis = 0; axis < x.shape().size(); ++axis) {
      const int64_t size = x.shape()[axis].current();
      const auto* label = std::get_if<std::string>(&(*port.shape)[axis]);
      if (label == nullptr && std::get<int64_t>((*port.shape)[axis]) != size) throw ValueError(complaint());
      if (label == nullptr || label->empty() || port.is_sequence) continue;
      const auto& [first, where] = named_.try_emplace(*label, size, &port).first->second;
      if (first != size)
        fail<ValueError>("{}; {} is {} in {}", complaint(), printable(*label), first, quoted(where->name));
    }
    return x.to(device_);
  }

  const std::string& device_;
  std::map<std::string_view, std::pair<int64_t, const Port*>> named_;
};

/// A batch keeps its size, since memory is planned for a variable's greatest value. Time may come first instead.
bool is_length(const Port& port, size_t axis) {
  const auto* label = port.shape ? std::get_if<std::string>(&(*port.shape)[axis]) : nullptr;
  if (label == nullptr) return false;
  const auto mentions = [&](std::string_view word) { return label->find(word) != std::string::npos; };
  return !mentions("batch") && (axis > 0 || mentions("seq") || mentions("len") || mentions("time"));
}

}  // namespace

std::string declared_shape(const Port& port) {
  if (!port.shape) return "any shape";
  std::vector<std::string> sizes;
  for (const Port::Size& size : *port.shape) {
    const auto* label = std::get_if<std::string>(&size);
    sizes.push_back(label == nullptr ? std::to_string(std::get<int64_t>(size)) : (label->empty() ? "?" : *label));
  }
  return fmt::format("({}{})", fmt::join(sizes, ", "), sizes.size() == 1 ? "," : "");
}

Values checked_inputs(const Program& program, const std::map<std::string, nn::OnnxRunner::Value>& given) {
  const Graph& graph = program.model().graph;
  const auto name_of = [](const Declared& input) -> const std::string& { return input.port.name; };
  for (const auto& [label, value] : given) {
    if (std::ranges::find(graph.inputs, label, name_of) != graph.inputs.end()) continue;
    std::vector<std::string> names;
    for (const Port& port : program.inputs()) names.push_back(quoted(port.name));
    fail<ValueError>("the model has no input {}; it takes {}", quoted(label),
                     names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", ")));
  }
  const auto find = [&](const Port& port) -> const nn::OnnxRunner::Value* {
    const auto found = given.find(port.name);
    return found == given.end() || std::holds_alternative<std::monostate>(found->second) ? nullptr : &found->second;
  };
  for (const Port& port : program.inputs()) {
    if (find(port) == nullptr && !port.is_optional)
      fail<ValueError>("the input {} is missing; it must be {}", quoted(port.name), described(port));
  }
  Checker checker(program.device());
  Values inputs;
  for (const Declared& input : graph.inputs) {
    const nn::OnnxRunner::Value* value = find(input.port);
    inputs.push_back(value == nullptr ? Value() : checker.check(input.port, *value));
  }
  return inputs;
}

std::vector<Shape> symbolic_shapes(const Graph& graph, const Values& inputs, std::atomic<int64_t>& most_tokens) {
  std::vector<Shape> shapes(inputs.size());
  std::vector<Dim*> lengths;
  int64_t batch = 1;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_nothing() || inputs[i].is_sequence()) continue;
    shapes[i] = inputs[i].shape();

    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      if (is_length(graph.inputs[i].port, axis)) {
        lengths.push_back(&shapes[i][axis]);
      } else if (axis == 0 && shapes[i].size() > 1) {
        batch = std::max(batch, shapes[i][axis].value());
      }
    }
  }
  std::map<int64_t, Dim> written;
  for (const Dim* length : lengths) written.emplace(length->value(), *length);
  // Sizes of 0 and 1 stay numbers, since they broadcast and have kernels of their own.
  if (written.empty() || written.rbegin()->first < 2) return {};
  const auto longest = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(written.rbegin()->first)));
  most_tokens = std::max<int64_t>(most_tokens, longest * batch);
  const int64_t most = std::max({longest, std::min(kUsualLength, kUsualTokens / batch), most_tokens / batch});
  int variables = 0;
  for (auto& [value, size] : written) {
    if (value < 2) continue;
    const auto part = std::ranges::find_if(written, [&, total = value](const auto& each) {
      return each.first > 0 && each.first < total && written.contains(total - each.first);
    });
    size = part != written.end() ? part->second + written.at(value - part->first)
                                 : Variable(fmt::format("length{}", variables++), 2, most).bind(value);
  }
  for (Dim* length : lengths) *length = written.at(length->value());
  return shapes;
}

}  // namespace gradine::internal::onnx
