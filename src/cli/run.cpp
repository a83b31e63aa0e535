// `gradine run`: an ONNX model on inputs from .npy files.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "cli/command.h"
#include "cli/listing.h"
#include "cli/onnx_inputs.h"
#include "cli/output_files.h"
#include "gradine/context.h"
#include "gradine/device.h"
#include "gradine/onnx.h"
#include "io/display.h"
#include "io/folders.h"
#include "io/npy.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

using Port = nn::OnnxRunner::Port;
using Values = std::map<std::string, nn::OnnxRunner::Value>;

struct RunOptions {
  std::string model;
  std::vector<std::string> inputs;
  std::string folder;
  bool bench = false;
  std::vector<std::string> dims;
};

bool is_named_file(const std::string& text) {
  const size_t equals = text.find('=');
  return equals != std::string::npos && equals > 0 && equals + 1 < text.size();
}

/// An input of a float that NumPy lacks comes from a file of any other.
Tensor read_input(const std::string& path, std::optional<DType> wanted) {
  const Tensor tensor = read_npy(Source::open(path)).tensors.front().load().to(default_device());
  const bool stands_in = wanted && !numpy_has(*wanted) && tensor.is_floating_point();
  return (stands_in ? tensor.cast(*wanted) : tensor.clone()).realize();
}

/// What does not fit the model is left for the runner to refuse.
Values read_inputs(const std::vector<std::string>& named_files, const std::vector<Port>& ports, OpenSizes& sizes) {
  Values values;
  for (const std::string& text : named_files) {
    const std::string name = text.substr(0, text.find('='));
    const auto found = std::ranges::find(ports, name, &Port::name);
    const Port port = found != ports.end() ? *found : Port{name};
    const Tensor tensor = read_input(text.substr(name.size() + 1), port.dtype);
    if (port.is_sequence) {
      std::get<std::vector<Tensor>>(values.try_emplace(name, std::vector<Tensor>()).first->second).push_back(tensor);
    } else {
      if (!values.emplace(name, tensor).second) fail<ValueError>("--input: {} is given twice", internal::quoted(name));
      sizes.learn(port, tensor);
    }
  }
  return values;
}

/// Ones suit masks, lengths and divisors, and nearly every table that is indexed.
void make_up_the_rest(Values& values, std::vector<Port> ports, const OpenSizes& sizes) {
  std::erase_if(ports, [&](const Port& port) { return port.is_optional || values.contains(port.name); });
  const std::vector<Shape> shapes = sizes.shapes_of(ports);
  for (size_t i = 0; i < ports.size(); ++i) {
    const DType dtype = *ports[i].dtype;
    const Tensor made = is_float(dtype) ? Tensor::rand(shapes[i]).cast(dtype) : Tensor::ones(shapes[i], dtype);
    values[ports[i].name] = made.clone().realize();
  }
}

std::vector<Tensor> tensors_in(const nn::OnnxRunner::Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return {*tensor};
  if (const auto* sequence = std::get_if<std::vector<Tensor>>(&value)) return *sequence;
  return {};
}

struct TimedCall {
  Values outputs;
  double milliseconds;
};

TimedCall timed_call(const nn::OnnxRunner& model, const Values& inputs) {
  const auto start = std::chrono::steady_clock::now();
  Values outputs = model.run(inputs);
  for (const auto& [name, value] : outputs) realize(tensors_in(value));
  synchronize();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return {std::move(outputs), time.count()};
}

std::string median_time(const nn::OnnxRunner& model, const Values& inputs) {
  constexpr size_t kFewestCalls = 5;
  constexpr size_t kMostCalls = 10000;
  constexpr double kMilliseconds = 1000;
  timed_call(model, inputs);  // the JIT may still be capturing
  std::vector<double> times;
  for (double spent = 0; times.size() < kFewestCalls || (spent < kMilliseconds && times.size() < kMostCalls);)
    spent += times.emplace_back(timed_call(model, inputs).milliseconds);
  std::ranges::sort(times);
  return fmt::format("median of {} calls: {:.3f} ms\n", times.size(), times[times.size() / 2]);
}

/// Lists them, and writes them if there is a folder.
void report(const Values& outputs, const std::vector<Port>& ports, const std::string& folder) {
  std::vector<std::string> labels;
  std::vector<Tensor> tensors;
  std::vector<listing::Row> empty;
  for (const Port& port : ports) {
    const nn::OnnxRunner::Value& value = outputs.at(port.name);
    const std::vector<Tensor> items = tensors_in(value);
    if (items.empty()) empty.push_back({port.name});
    for (size_t i = 0; i < items.size(); ++i) {
      labels.push_back(std::holds_alternative<Tensor>(value) ? port.name : fmt::format("{}.{}", port.name, i));
      tensors.push_back(items[i]);
    }
  }
  const std::vector<std::string> names = npy_names(labels);
  std::vector<listing::Row> rows;
  for (size_t i = 0; i < tensors.size(); ++i) {
    rows.push_back({labels[i], std::string(name(tensors[i].dtype())), to_string(tensors[i].shape())});
    if (!folder.empty()) save_npy(tensors[i], rows.back().emplace_back(std::filesystem::path(folder) / names[i]));
  }
  print_now(listing::table("outputs", rows) + listing::table("outputs that hold nothing", empty));
}

void run_model(const RunOptions& options) {
  const Context inference("TRAINING", 0);
  const nn::OnnxRunner model(options.model);
  OpenSizes sizes(model.inputs(), options.dims);
  Values inputs = read_inputs(options.inputs, model.inputs(), sizes);
  if (options.bench) make_up_the_rest(inputs, model.inputs(), sizes);
  const TimedCall first = timed_call(model, inputs);
  if (!options.folder.empty()) make_folders(options.folder);
  report(first.outputs, model.outputs(), options.folder);
  if (!options.bench) return;
  print_now(fmt::format("first call: {:.3f} ms\n", first.milliseconds));
  print_now(median_time(model, inputs));
}

}  // namespace

void add_run(Command root) {
  const auto options = std::make_shared<RunOptions>();
  root.add("run", "Run an ONNX model on .npy files, or time it",
           "gradine run model.onnx --input pixels=cat.npy --output results",
           {{"MODEL", &options->model, "", "An ONNX file"},
            {.name = "--input",
             .into = &options->inputs,
             .placeholder = "NAME=FILE",
             .description = "An input, from a .npy file. Give it once for each item of a sequence",
             .is_well_formed = is_named_file},
            {"--output", &options->folder, "DIR", "Where to write each output as a .npy file"},
            {"--bench", &options->bench, "", "Time the calls, and make up the inputs that are not given"},
            {.name = "--dim",
             .into = &options->dims,
             .placeholder = "NAME=N",
             .description = "A size that the model leaves open, for inputs that are made up",
             .is_well_formed = is_fixed_dim}},
           [options] { run_model(*options); });
}

}  // namespace gradine::internal
