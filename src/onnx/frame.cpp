#include "onnx/frame.h"

#include "gradine/context.h"
#include "gradine/device.h"
#include "io/display.h"
#include "ir/origin.h"
#include "onnx/fold.h"
#include "support/fail.h"
#include "support/interrupt.h"

namespace gradine::internal::onnx {
namespace {

template <class Exception>
[[noreturn]] void fail_in(const Operation& operation, const Exception& error) {
  const std::string& name =
      operation.name.empty() && !operation.outputs.empty() ? operation.outputs[0] : operation.name;
  fail<Exception>("{} {}: {}", printable(operation.type), quoted(name), error.what());
}

}  // namespace

Values import_graph(const Program& program, Values inputs, Readings& readings) {
  // Operators make tensors on the default device, and ONNX says what each of them computes in every mode.
  std::vector<Setting> fixed{{"DEFAULT_FLOAT", DType::kFloat32}};
  if (program.device() != default_device()) fixed.push_back({"DEV", program.device()});
  const Context context(fixed);
  Values outputs = Frame(program, readings, program.model().opsets).run(program.model().graph, std::move(inputs));
  // Each output is a tensor of its own, so that writing to one changes no input, weight or other output.
  for (Value& output : outputs) {
    if (output.is_sequence()) {
      Value::Sequence copies;
      for (const Tensor& item : output.sequence()) copies.push_back(item.clone());
      output = Value(std::move(copies));
    } else if (!output.is_nothing()) {
      output = output.tensor().clone();
    }
  }
  return outputs;
}

Values Frame::run(const Graph& graph, Values inputs) {
  require(inputs.size() <= graph.inputs.size(), "{} values are given to a graph that takes {}", inputs.size(),
          graph.inputs.size());
  inputs.resize(graph.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs[i].port.name] = std::move(inputs[i]);
  for (const auto& [name, stored] : graph.initializers) {
    if (Value& value = values_[name]; value.is_nothing() && stored.tensor) value = program_.value_of(stored);
  }
  check_interrupt();
  for (const Operation& operation : graph.operations) {
    try {
      perform(operation);
    } catch (const IndexError& error) {
      fail_in(operation, error);
    } catch (const TypeError& error) {
      fail_in(operation, error);
    } catch (const ValueError& error) {
      fail_in(operation, error);
    }
  }
  Values outputs;
  for (const Declared& output : graph.outputs) outputs.push_back(find(output.port.name));
  return outputs;
}

const Attribute* Frame::resolve(const Reference& reference) const {
  require(caller_ != nullptr, "the attribute {} is referred to outside a function", quoted(reference.name));
  if (const Attribute* given = caller_->find(reference.name)) return given;
  const auto fallback = function_->defaults.find(reference.name);
  return fallback == function_->defaults.end() ? nullptr : &fallback->second;
}

const Value& Frame::find(std::string_view name) const {
  for (const Frame* frame = this; frame != nullptr; frame = frame->outer_) {
    if (const auto found = frame->values_.find(name); found != frame->values_.end()) return found->second;
  }
  fail<ValueError>("nothing is named {}", quoted(name));
}

void Frame::perform(const Operation& operation) {
  const OriginScope origin(origin_of_step(operation.type, operation.name));
  const int64_t opset = opset_of(operation, opsets_);
  const Operator* row = find_operator(operation, opset);
  Sources sources = is_random(operation) ? kFromAnythingElse : 0;
  Values inputs;
  for (const std::string& name : operation.inputs) {
    sources |= inputs.emplace_back(name.empty() ? Value() : find(name)).all_sources();
  }
  const Call call(operation, opset, std::move(inputs), *this);
  Values results = results_of(operation, call, row);
  for (size_t i = 0; i < operation.outputs.size(); ++i) {
    if (!call.wants(i)) continue;
    require(i < results.size(), "it has {} outputs, but {} are asked for", results.size(), operation.outputs.size());
    results[i].sources |= sources;
    values_[operation.outputs[i]] = std::move(results[i]);
  }
}

Values Frame::results_of(const Operation& operation, const Call& call, const Operator* row) {
  if (row != nullptr) {
    if (std::optional<Known> folded = fold(row->type, call)) return {std::move(*folded)};
    return row->build(call);
  }
  const Function& function = program_.model().functions.at(function_key(operation));
  return Frame(program_, readings_, function.opsets, &call, &function).run(function.body, call.inputs());
}

}  // namespace gradine::internal::onnx
