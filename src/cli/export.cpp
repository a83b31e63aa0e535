// `gradine export`: an ONNX model as C or JavaScript.
#include "gradine/export.h"

#include <map>
#include <memory>
#include <tuple>

#include "cli/command.h"
#include "cli/listing.h"
#include "cli/onnx_inputs.h"
#include "gradine/context.h"
#include "gradine/onnx.h"
#include "io/display.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

using Port = nn::OnnxRunner::Port;

struct ExportCommandOptions {
  std::string model;
  std::string form;
  std::string folder;
  ExportOptions code;
  std::vector<std::string> dims;
};

void check_tensors(const std::vector<Port>& ports, std::string_view role) {
  for (const Port& port : ports) {
    if (port.is_sequence)
      fail<ValueError>("the {} {} is a sequence, and exported code has only tensors", role, quoted(port.name));
  }
}

/// A symbolic size is a slice of the largest.
Tensor example_of(const Shape& shape, DType dtype) {
  Shape largest;
  for (const Dim& size : shape) largest.emplace_back(size.max());
  return Tensor::zeros(largest, dtype).shrink_to(shape);
}

/// Exported code numbers its parameters, so this says which is which.
std::string numbered(const std::string& role, const std::vector<Port>& ports) {
  std::vector<listing::Row> rows;
  for (const Port& port : ports) rows.push_back({role + std::to_string(rows.size()), port.name});
  return listing::table(role + "s", rows);
}

void export_model(const ExportCommandOptions& options) {
  const Context inference("TRAINING", 0);
  const nn::OnnxRunner model(options.model);
  check_tensors(model.inputs(), "input");
  check_tensors(model.outputs(), "output");
  std::vector<Tensor> examples;
  for (const Shape& shape : OpenSizes(model.inputs(), options.dims).shapes_of(model.inputs()))
    examples.push_back(example_of(shape, *model.inputs()[examples.size()].dtype));

  const auto in_order = [&](const std::vector<Tensor>& inputs) {
    std::map<std::string, Tensor> named;
    for (size_t i = 0; i < inputs.size(); ++i) named.emplace(model.inputs()[i].name, inputs[i]);
    const std::map<std::string, Tensor> results = model(named);
    std::vector<Tensor> outputs;
    for (const Port& port : model.outputs()) outputs.push_back(results.at(port.name));
    return outputs;
  };
  const bool is_c = options.form == "c";
  export_as(is_c ? ExportForm::kC : ExportForm::kWebgpu, in_order, std::tuple<std::vector<Tensor>>(examples),
            options.folder, options.code);
  const std::string& name = options.code.name;
  const std::string code = is_c ? fmt::format("{0}.c, {0}.h", name) : name + ".js";
  print_now(fmt::format("wrote {} and {}.weights in {}\n{}{}", code, name, printable(options.folder),
                        numbered("input", model.inputs()), numbered("output", model.outputs())));
}

}  // namespace

void add_export(Command root) {
  const auto options = std::make_shared<ExportCommandOptions>();
  root.add("export", "Turn an ONNX model into C, or into JavaScript for WebGPU",
           "gradine export model.onnx --to c --output site --dim batch=1:32",
           {{"MODEL", &options->model, "", "An ONNX file"},
            {.name = "--to",
             .into = &options->form,
             .placeholder = "FORM",
             .description = "What to write",
             .choices = {"c", "webgpu"},
             .required = true},
            {.name = "--output",
             .into = &options->folder,
             .placeholder = "DIR",
             .description = "Where to write the code and its weights",
             .required = true},
            {"--name", &options->code.name, "NAME", "Of the files, and the prefix of every name in C"},
            {.name = "--dim",
             .into = &options->dims,
             .placeholder = "NAME=N|NAME=MIN:MAX",
             .description = "A size that the model leaves open. With a range, each call says what it is",
             .is_well_formed = is_dim}},
           [options] { export_model(*options); });
}

}  // namespace gradine::internal
