#include "cli/describe_onnx.h"

#include <map>
#include <set>
#include <vector>

#include "cli/listing.h"
#include "cli/onnx_inputs.h"
#include "io/display.h"
#include "onnx/operators.h"
#include "onnx/ports.h"
#include "onnx/support.h"

namespace gradine::internal {
namespace {

using namespace listing;

Row port_row(const onnx::Declared& declared) {
  const nn::OnnxRunner::Port& port = declared.port;
  const std::string type = fmt::format("{}{}{}", port.is_optional ? "optional " : "",
                                       port.is_sequence ? "sequence of " : "", onnx::name(declared.element));
  return {port.name, declared.foreign_kind.empty() ? type : declared.foreign_kind, onnx::declared_shape(port)};
}

/// Early versions of ONNX list every initializer among the inputs too.
std::vector<Row> input_rows(const onnx::Graph& graph) {
  std::set<std::string_view> initialized;
  for (const auto& [name, stored] : graph.initializers) initialized.insert(name);
  std::vector<Row> rows;
  for (const onnx::Declared& input : graph.inputs) {
    if (!initialized.contains(input.port.name)) rows.push_back(port_row(input));
  }
  return rows;
}

void count_operators(const onnx::Graph& graph, std::map<std::string, size_t>& counts) {
  for (const onnx::Operation& operation : graph.operations) {
    ++counts[onnx::full_type(operation)];
    for (const onnx::Graph* inner : onnx::graphs_in(operation.attributes)) count_operators(*inner, counts);
  }
}

std::vector<Row> metadata_rows(const onnx::Model& model) {
  std::vector<Row> rows;
  if (!model.producer.empty()) rows.push_back({"producer", internal::quoted(model.producer)});
  rows.push_back({"IR version", std::to_string(model.ir_version)});
  for (const auto& [domain, version] : model.opsets)
    rows.push_back({domain.empty() ? "opset" : "opset of " + domain, std::to_string(version)});
  for (const auto& [key, value] : model.metadata) rows.push_back({key, internal::quoted(value)});
  return rows;
}

}  // namespace

std::string describe_onnx(const onnx::Model& model) {
  std::vector<Row> outputs;
  for (const onnx::Declared& output : model.graph.outputs) outputs.push_back(port_row(output));

  std::vector<Row> initializers;
  int64_t all_bytes = 0;
  for (const auto& [name, stored] : model.graph.initializers) {
    const Shape shape(stored.sizes.begin(), stored.sizes.end());
    const int64_t bytes = (numel(shape).value() * onnx::bits(stored.element) + 7) / 8;
    initializers.push_back({name, std::string(onnx::name(stored.element)), to_string(shape), bytes_text(bytes)});
    all_bytes += bytes;
  }

  std::map<std::string, size_t> counts;
  count_operators(model.graph, counts);
  for (const auto& [key, function] : model.functions) count_operators(function.body, counts);
  std::vector<Row> operators;
  size_t operations = 0;
  for (const auto& [type, count] : counts) {
    operators.push_back({type, std::to_string(count)});
    operations += count;
  }

  std::vector<Row> unsupported;
  for (const std::string& finding : onnx::unsupported_in(model)) unsupported.push_back({finding});

  return fmt::format("ONNX model, {}, {}, {}\n", counted(operations, "operation"),
                     counted(initializers.size(), "initialiser"), bytes_text(all_bytes)) +
         table("metadata", metadata_rows(model)) + table("inputs", input_rows(model.graph)) +
         table("outputs", outputs) + table("initialisers", initializers) + table("operators", operators) +
         table("unsupported", unsupported);
}

}  // namespace gradine::internal
