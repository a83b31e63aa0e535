#include "onnx/check_graph.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "io/display.h"

namespace gradine::internal::onnx {
namespace {

constexpr int64_t kMostOperations = 1 << 20;

using Names = std::vector<std::string_view>;

const Graph* graph_in(const Attribute& attribute) {
  const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
  return graph != nullptr ? graph->get() : nullptr;
}

Names outer_names(const Graph& graph);

/// Its inputs, and what the graphs inside it take from outside.
Names names_used(const Operation& operation) {
  Names names(operation.inputs.begin(), operation.inputs.end());
  std::erase(names, "");
  for (const auto& [name, attribute] : operation.attributes) {
    if (const Graph* inner = graph_in(attribute)) std::ranges::copy(outer_names(*inner), std::back_inserter(names));
  }
  return names;
}

/// Those that it uses and does not define, each once.
Names outer_names(const Graph& graph) {
  std::unordered_set<std::string_view> known;
  for (const Declared& input : graph.inputs) known.insert(input.port.name);
  for (const auto& [name, stored] : graph.initializers) known.insert(name);
  for (const Operation& operation : graph.operations) known.insert(operation.outputs.begin(), operation.outputs.end());
  Names outer;
  const auto use = [&](std::string_view name) {
    if (known.insert(name).second) outer.push_back(name);
  };
  for (const Operation& operation : graph.operations) std::ranges::for_each(names_used(operation), use);
  for (const Declared& output : graph.outputs) use(output.port.name);
  return outer;
}

/// The index of the operation that makes each name. An initializer may have the name of an input, as its default.
std::unordered_map<std::string_view, size_t> find_makers(const Graph& graph, const Source& source) {
  const auto refuse_twice = [&](std::string_view name) { source.refuse("it defines {} twice", quoted(name)); };
  std::unordered_set<std::string_view> inputs;
  std::unordered_set<std::string_view> initializers;
  for (const Declared& input : graph.inputs) {
    if (!inputs.insert(input.port.name).second) refuse_twice(input.port.name);
  }
  for (const auto& [name, stored] : graph.initializers) {
    if (!initializers.insert(name).second) refuse_twice(name);
  }
  const auto is_nameless = [](const Declared& output) { return output.port.name.empty(); };
  if (inputs.contains("") || initializers.contains("") || std::ranges::any_of(graph.outputs, is_nameless))
    source.refuse("an input, an output or an initializer of {} has no name", quoted(graph.name));
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t index = 0; index < graph.operations.size(); ++index) {
    for (const std::string& name : graph.operations[index].outputs) {
      if (name.empty()) continue;
      if (inputs.contains(name) || initializers.contains(name) || !makers.emplace(name, index).second)
        refuse_twice(name);
    }
  }
  return makers;
}

/// The walk has a stack of its own, since a chain of operations may be of any length.
std::vector<size_t> order_of(const Graph& graph, const Source& source) {
  enum class Stage : uint8_t { kUnseen, kWaiting, kPlaced };
  struct Waiting {
    size_t index;
    Names needs;
    size_t next = 0;
  };
  const auto makers = find_makers(graph, source);
  std::vector<Stage> stages(graph.operations.size(), Stage::kUnseen);
  std::vector<Waiting> waiting;
  const auto reach = [&](size_t index) {
    if (stages[index] != Stage::kUnseen) return;
    stages[index] = Stage::kWaiting;
    waiting.push_back({index, names_used(graph.operations[index])});
  };
  std::vector<size_t> order;
  for (size_t first = 0; first < stages.size(); ++first) {
    for (reach(first); !waiting.empty();) {
      Waiting& last = waiting.back();
      if (last.next == last.needs.size()) {
        stages[last.index] = Stage::kPlaced;
        order.push_back(last.index);
        waiting.pop_back();
      } else if (const auto maker = makers.find(last.needs[last.next++]); maker != makers.end()) {
        if (stages[maker->second] == Stage::kWaiting)
          source.refuse("its operations form a cycle: {} depends on itself", quoted(maker->first));
        reach(maker->second);
      }
    }
  }
  return order;
}

/// Measures graphs as they would be with every call replaced by its function's body.
class Expansion {
 public:
  struct Size {
    int64_t operations = 0;
    int depth = 0;  // the levels below the graph's own
  };

  Expansion(const Model& model, const Source& source) : model_(model), source_(source) {}

  Size of_graph(const Graph& graph, int level) {
    check_depth(level);
    Size size;
    const auto add = [&](const Size& inner) {
      size = {size.operations + inner.operations, std::max(size.depth, inner.depth + 1)};
    };
    for (const Operation& operation : graph.operations) {
      for (const auto& [name, attribute] : operation.attributes) {
        if (const Graph* inner = graph_in(attribute)) add(of_graph(*inner, level + 1));
      }
      if (const auto called = model_.functions.find(function_key(operation)); called != model_.functions.end()) {
        check_call(operation, called->second);
        add(of_function(called->second, level + 1));
      }
      if (++size.operations > kMostOperations)
        source_.refuse("it has over {} operations, counting those of each call of a function", kMostOperations);
    }
    check_depth(level + size.depth);
    return size;
  }

  Size of_function(const Function& function, int level) {
    const auto [known, is_new] = sizes_.try_emplace(&function);
    if (is_new) {
      check_no_graphs(function.defaults, function);
      known->second = of_graph(function.body, level);
    }
    if (!known->second) source_.refuse("the function {} is recursive", quoted(function.body.name));
    return *known->second;
  }

 private:
  void check_depth(int level) const {
    if (level > kDeepestNesting) source_.refuse("its graphs and calls are nested over {} deep", kDeepestNesting);
  }

  void check_call(const Operation& call, const Function& function) const {
    const Graph& body = function.body;
    if (call.inputs.size() > body.inputs.size() || call.outputs.size() > body.outputs.size()) {
      source_.refuse("the function {} has {} inputs and {} outputs, and is called with {} and {}", quoted(body.name),
                     body.inputs.size(), body.outputs.size(), call.inputs.size(), call.outputs.size());
    }
    check_no_graphs(call.attributes, function);
  }

  /// Such a graph would be run in a scope other than the one that it was checked in.
  void check_no_graphs(const Attributes& attributes, const Function& function) const {
    for (const auto& [name, attribute] : attributes) {
      if (graph_in(attribute) == nullptr) continue;
      source_.refuse("the function {} takes a graph as its attribute {}, which is not supported",
                     quoted(function.body.name), quoted(name));
    }
  }

  const Model& model_;
  const Source& source_;
  std::map<const Function*, std::optional<Size>> sizes_;  // empty while it is being measured
};

void check_closed(const Graph& graph, const Source& source) {
  const Names outer = outer_names(graph);
  if (!outer.empty()) source.refuse("it uses {}, which nothing defines", quoted(outer.front()));
}

}  // namespace

void sort_operations(Graph& graph, const Source& source) {
  std::vector<Operation> sorted;
  sorted.reserve(graph.operations.size());
  for (const size_t index : order_of(graph, source)) sorted.push_back(std::move(graph.operations[index]));
  graph.operations = std::move(sorted);
}

void check_model(const Model& model, const Source& source) {
  Expansion expansion(model, source);
  check_closed(model.graph, source);
  expansion.of_graph(model.graph, 0);
  for (const auto& [key, function] : model.functions) {
    check_closed(function.body, source);
    expansion.of_function(function, 1);
  }
}

}  // namespace gradine::internal::onnx
