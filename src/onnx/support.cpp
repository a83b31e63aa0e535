#include "onnx/support.h"

#include <set>

#include "io/display.h"
#include "onnx/operators.h"

namespace gradine::internal::onnx {
namespace {

bool has_word(std::string_view words, std::string_view word) {
  return word.find(' ') == std::string_view::npos &&
         fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

class Survey {
 public:
  explicit Survey(const Model& model) : model_(model) {
    for (const Declared& input : model.graph.inputs) look_at_port(input, "input");
    for (const Declared& output : model.graph.outputs) look_at_port(output, "output");
    look_at(model.graph, model.opsets);
  }

  std::vector<std::string> findings() const { return {findings_.begin(), findings_.end()}; }

 private:
  void look_at_port(const Declared& declared, std::string_view role) {
    const bool is_foreign = !declared.foreign_kind.empty();
    if (!is_foreign && (declared.port.dtype || declared.element == Element::kUndefined)) return;
    findings_.insert(fmt::format("{} as the {} {}", is_foreign ? declared.foreign_kind : name(declared.element), role,
                                 quoted(declared.port.name)));
  }

  void look_at(const Graph& graph, const Opsets& opsets) {
    for (const auto& [label, stored] : graph.initializers) {
      if (!stored.tensor) findings_.insert(fmt::format("initialisers of {}", name(stored.element)));
    }
    for (const Operation& operation : graph.operations) {
      look_at(operation, opset_of(operation, opsets));
      for (const Graph* inner : graphs_in(operation.attributes)) look_at(*inner, opsets);
    }
  }

  void look_at(const Operation& operation, int64_t opset) {
    const std::string type = printable(full_type(operation));
    if (operation.domain.empty() && opset > kNewestOpset)
      findings_.insert(fmt::format("opset {} (the newest is {})", opset, kNewestOpset));
    if (const Operator* row = find_operator(operation, opset)) {
      for (const auto& [label, attribute] : operation.attributes) look_at(*row, label, attribute);
    } else if (const auto called = model_.functions.find(function_key(operation)); called != model_.functions.end()) {
      if (seen_.insert(&called->second).second) look_at(called->second.body, called->second.opsets);
    } else {
      const bool is_newer = find_operator(operation, INT64_MAX) != nullptr;
      findings_.insert(is_newer ? fmt::format("{} of opset {}", type, opset) : type);
    }
  }

  void look_at(const Operator& row, const std::string& label, const Attribute& attribute) {
    if (label.starts_with('_')) return;  // a converter's note
    if (!has_word(row.attributes, label)) findings_.insert(fmt::format("{} with {}", row.type, quoted(label)));
    std::optional<Element> element;
    if (const auto* stored = std::get_if<Stored>(&attribute)) element = stored->element;
    const auto* number = std::get_if<int64_t>(&attribute);
    if (number != nullptr && *number != 0 && has_word("to dtype output_dtype", label))
      element = element_numbered(*number);
    if (element && !holding_dtype(*element)) findings_.insert(fmt::format("{} of {}", row.type, name(*element)));
  }

  const Model& model_;
  std::set<const Function*> seen_;
  std::set<std::string> findings_;
};

}  // namespace

std::vector<std::string> unsupported_in(const Model& model) { return Survey(model).findings(); }

}  // namespace gradine::internal::onnx
