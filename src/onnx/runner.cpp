#include <fmt/ranges.h>

#include "gradine/device.h"
#include "gradine/onnx.h"
#include "io/display.h"
#include "io/source.h"
#include "onnx/ports.h"
#include "onnx/replayer.h"
#include "onnx/support.h"

namespace gradine::nn {

using namespace internal;

namespace {

onnx::Program prepared(onnx::Model model, const std::string& origin) {
  const std::vector<std::string> unsupported = naming(origin, [&] { return onnx::unsupported_in(model); });
  if (!unsupported.empty()) fail<ValueError>("{}: not supported: {}", origin, fmt::join(unsupported, "; "));
  return {std::make_shared<const onnx::Model>(std::move(model)), default_device()};
}

onnx::Program prepared(const Source& source) { return prepared(onnx::read_model(source, {}), source.name()); }

}  // namespace

struct OnnxRunner::Loaded {
  explicit Loaded(onnx::Program program) : program(std::move(program)) {}

  const onnx::Program program;
  onnx::Replayer replayer{program};
};

OnnxRunner::OnnxRunner(std::shared_ptr<Loaded> loaded) : loaded_(std::move(loaded)) {}
OnnxRunner::OnnxRunner(const std::string& path)
    : loaded_(std::make_shared<Loaded>(prepared(onnx::read_model(path), path))) {}
OnnxRunner::OnnxRunner(const Tensor& bytes) : loaded_(std::make_shared<Loaded>(prepared(Source(bytes)))) {}

const std::vector<OnnxRunner::Port>& OnnxRunner::inputs() const { return loaded_->program.inputs(); }
const std::vector<OnnxRunner::Port>& OnnxRunner::outputs() const { return loaded_->program.outputs(); }
State OnnxRunner::state() const { return loaded_->program.weights(); }

OnnxRunner OnnxRunner::to(const std::string& device) const {
  const std::string canonical = Tensor::empty({}, {}, device).device();
  return OnnxRunner(std::make_shared<Loaded>(loaded_->program.to(canonical)));
}

std::map<std::string, OnnxRunner::Value> OnnxRunner::run(const std::map<std::string, Value>& inputs) const {
  const onnx::Values results = loaded_->replayer.run(onnx::checked_inputs(loaded_->program, inputs));
  std::map<std::string, Value> named;
  for (size_t i = 0; i < results.size(); ++i) {
    Value& value = named[outputs()[i].name];
    if (results[i].is_sequence()) {
      value = results[i].sequence();
    } else if (!results[i].is_nothing()) {
      value = results[i].tensor();
    }
  }
  return named;
}

std::map<std::string, Tensor> OnnxRunner::operator()(const std::map<std::string, Tensor>& inputs) const {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, value] : run({inputs.begin(), inputs.end()})) {
    if (!std::holds_alternative<Tensor>(value))
      fail<TypeError>("the output {} is not a tensor; call run() instead", quoted(name));
    tensors.emplace(name, std::get<Tensor>(value));
  }
  return tensors;
}

}  // namespace gradine::nn
