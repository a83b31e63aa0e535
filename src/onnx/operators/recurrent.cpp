// Recurrent layers, unrolled over time.
#include <algorithm>
#include <functional>
#include <span>

#include "io/display.h"
#include "onnx/operators.h"
#include "onnx/operators/operands.h"
#include "support/fail.h"
#include "support/words.h"

namespace gradine::internal::onnx {
namespace {

constexpr int64_t kMostSteps = 100'000;

struct GateFunction {
  std::string_view name;
  Tensor (*apply)(const Tensor& x, double alpha, double beta);
  // The defaults of the parameters that it takes.
  std::optional<double> alpha = {};
  std::optional<double> beta = {};
};

constexpr GateFunction kGateFunctions[] = {
    {"Relu", [](const Tensor& x, double, double) { return x.relu(); }},
    {"Tanh", [](const Tensor& x, double, double) { return x.tanh(); }},
    {"Sigmoid", [](const Tensor& x, double, double) { return x.sigmoid(); }},
    {"Softsign", [](const Tensor& x, double, double) { return x.softsign(); }},
    {"Softplus", [](const Tensor& x, double, double) { return x.softplus(); }},
    {"LeakyRelu", [](const Tensor& x, double alpha, double) { return x.leaky_relu(alpha); }, 0.01},
    {"ThresholdedRelu", [](const Tensor& x, double alpha, double) { return (x < alpha).where(0, x); }, 1},
    {"Elu", [](const Tensor& x, double alpha, double) { return x.elu(alpha); }, 1},
    {"Affine", [](const Tensor& x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"ScaledTanh", [](const Tensor& x, double alpha, double beta) { return (x * beta).tanh() * alpha; }, 1, 1},
    {"HardSigmoid", [](const Tensor& x, double alpha, double beta) { return x.hardsigmoid(alpha, beta); }, 0.2, 0.5},
};

const GateFunction& gate_function(std::string_view name) {
  for (const GateFunction& function : kGateFunctions) {
    if (equal_but_for_case(function.name, name)) return function;
  }
  fail<ValueError>("the activation {} is not one of ONNX's", quoted(name));
}

using Activation = std::function<Tensor(const Tensor&)>;

/// Those of the first direction, and then those of the second.
std::vector<Activation> activations_of(const Call& call, const std::vector<std::string>& defaults, int64_t directions) {
  std::vector<std::string> names = call.texts("activations");
  const size_t needed = defaults.size() * directions;
  for (size_t i = 0; !call.has("activations") && i < needed; ++i) names.push_back(defaults[i % defaults.size()]);
  require(names.size() >= needed, "{} activations are needed, not {}", needed, names.size());

  // Only a function that takes a parameter uses one up.
  const auto parameters = [&](std::string_view attribute) {
    return [given = call.reals(attribute), used = size_t{0}](std::optional<double> fallback) mutable {
      return fallback && used < given.size() ? given[used++] : fallback.value_or(0);
    };
  };
  auto next_alpha = parameters("activation_alpha");
  auto next_beta = parameters("activation_beta");
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const GateFunction& function = gate_function(name);
    activations.emplace_back([apply = function.apply, alpha = next_alpha(function.alpha),
                              beta = next_beta(function.beta)](const Tensor& x) { return apply(x, alpha, beta); });
  }
  return activations;
}

/// The hidden state, and for an LSTM the cell's. Each is (batch, unit).
using Memory = std::vector<Tensor>;

/// One direction of a layer.
struct Recurrence {
  const Call& call;
  int64_t units;
  Tensor weight;  // (gate * unit, unit)
  std::optional<Tensor> bias;
  std::optional<Tensor> peepholes;
  std::span<const Activation> activations;

  Slice gates(int64_t first, int64_t count = 1) const { return {first * units, (first + count) * units}; }
  Tensor gate(const Tensor& all, int64_t index) const { return all[{kEllipsis, gates(index)}]; }

  Tensor project(const Tensor& hidden, int64_t first, int64_t count) const {
    const Tensor product = hidden.matmul(weight[gates(first, count)].T());
    return bias ? product + (*bias)[gates(first, count)] : product;
  }

  Tensor activate(size_t which, const Tensor& x) const {
    return activations[which](call.has("clip") ? x.clamp(-call.real("clip"), call.real("clip")) : x);
  }
};

Memory simple_step(const Recurrence& layer, const Tensor& input, const Memory& memory) {
  return {layer.activate(0, input + layer.project(memory[0], 0, 1))};
}

/// The gates are update, reset and candidate.
Memory gru_step(const Recurrence& layer, const Tensor& input, const Memory& memory) {
  const Tensor& hidden = memory[0];
  const bool resets_product = layer.call.flag("linear_before_reset");
  const Tensor recalled = layer.project(hidden, 0, resets_product ? 3 : 2);
  const Tensor update = layer.activate(0, layer.gate(input, 0) + layer.gate(recalled, 0));
  const Tensor reset = layer.activate(0, layer.gate(input, 1) + layer.gate(recalled, 1));
  const Tensor kept = resets_product ? reset * layer.gate(recalled, 2) : layer.project(reset * hidden, 2, 1);
  return {(1 - update) * layer.activate(1, layer.gate(input, 2) + kept) + update * hidden};
}

/// The gates are input, output, forget and candidate.
Memory lstm_step(const Recurrence& layer, const Tensor& input, const Memory& memory) {
  const Tensor all = input + layer.project(memory[0], 0, 4);
  const auto opening = [&](int64_t index, const Tensor& cell) {
    const Tensor sum = layer.gate(all, index);
    return layer.activate(0, layer.peepholes ? sum + layer.gate(*layer.peepholes, index) * cell : sum);
  };
  const Tensor admitted = opening(0, memory[1]);
  const Tensor kept = layer.call.flag("input_forget") ? 1 - admitted : opening(2, memory[1]);
  const Tensor cell = kept * memory[1] + admitted * layer.activate(1, layer.gate(all, 3));
  return {opening(1, cell) * layer.activations[2](cell), cell};  // `clip` is for the gates alone
}

struct CellKind {
  int64_t gates;
  size_t memories;
  std::vector<std::string> activations;
  Memory (*step)(const Recurrence& layer, const Tensor& input, const Memory& memory);
};

/// (time, batch, 1), true within each sequence's length.
std::optional<Tensor> live_steps(const Call& call, int64_t steps, const Dim& batch) {
  if (!call.has(4)) return std::nullopt;
  const Tensor given = of_shape(call[4], {batch}, "sequence_lens");
  // Looking a length up refuses one that is out of range.
  const Tensor lengths = positions_below(steps + 1, given)[(given < 0).where(steps + 1, given)];
  return (positions_below(steps, given).unsqueeze(1) < lengths).unsqueeze(2).contiguous();
}

/// Gives the hidden state of each step, and brings `memory` to the end.
Tensor unroll(const CellKind& kind, const Recurrence& layer, const Tensor& inputs, const std::optional<Tensor>& live,
              bool backwards, Memory& memory) {
  const int64_t steps = inputs.size(0).value();
  require(steps <= kMostSteps, "a sequence of {} steps is longer than the {} that can be unrolled", steps, kMostSteps);
  if (steps == 0) return layer.gate(inputs, 0);
  std::vector<Tensor> hidden(steps, memory[0]);
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t time = backwards ? steps - 1 - done : done;
    const Memory next = kind.step(layer, inputs[time], memory);
    for (size_t i = 0; i < memory.size(); ++i)
      memory[i] = (live ? (*live)[time].where(next[i], memory[i]) : next[i]).contiguous();
    hidden[time] = memory[0];
  }
  if (!live) return Tensor::stack(hidden);
  for (Tensor& last : memory) last = (*live)[0].where(last, 0);  // an empty sequence has no last output
  return live->where(Tensor::stack(hidden), 0);
}

Values recurrent_layer(const Call& call, const CellKind& kind) {
  const bool batch_first = call.flag("layout");
  const auto swapped = [&](const Tensor& x) { return batch_first ? x.transpose(0, 1) : x; };
  const Tensor x = widened(swapped(of_rank(call[0], 3, "the input")));
  const size_t direction = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == 2 ? 2 : 1;
  const int64_t units = of_rank(call[2], 3, "R").size(2).value();
  require(call.integer("hidden_size", units) == units, "hidden_size is {}, but R has the shape {}",
          call.integer("hidden_size", units), to_string(call[2].shape()));
  const Dim rows = Dim(units) * kind.gates;
  const std::vector<Activation> activations = activations_of(call, kind.activations, directions);
  const std::optional<Tensor> live = live_steps(call, x.size(0).value(), x.size(1));

  std::vector<std::vector<Tensor>> outputs(1 + kind.memories);
  for (int64_t side = 0; side < directions; ++side) {
    const auto part = [&](size_t input, Shape shape, std::string_view what) {
      shape.insert(shape.begin(), directions);
      return widened(of_shape(call[input], shape, what))[side];
    };
    Recurrence layer{call, units, part(2, {rows, units}, "R")};
    layer.activations = std::span(activations).subspan(side * kind.activations.size());
    if (call.has(7)) layer.peepholes = part(7, {3 * units}, "P");
    Tensor inputs = x.matmul(part(1, {rows, x.size(2)}, "W").T());
    if (call.has(3)) {
      const Tensor biases = part(3, {rows * 2}, "B");
      inputs = inputs + biases[Slice{0, rows}];
      layer.bias = biases[Slice{rows}];
    }
    Memory memory(kind.memories, Tensor::zeros({x.size(1), units}, x.dtype(), x.device()));
    for (size_t i = 0; i < kind.memories; ++i) {
      const Shape shape = batch_first ? Shape{x.size(1), directions, units} : Shape{directions, x.size(1), units};
      if (call.has(5 + i)) memory[i] = widened(swapped(of_shape(call[5 + i], shape, "an initial state")))[side];
    }
    outputs[0].push_back(unroll(kind, layer, inputs.contiguous(), live, direction == 1 || side == 1, memory));
    for (size_t i = 0; i < kind.memories; ++i) outputs[1 + i].push_back(memory[i]);
  }

  const Tensor all = Tensor::stack(outputs[0], 1).cast(call[0].dtype());
  Values results{batch_first ? all.permute({2, 0, 1, 3}) : all};
  for (size_t i = 1; i < outputs.size(); ++i)
    results.emplace_back(swapped(Tensor::stack(outputs[i])).cast(all.dtype()));
  return results;
}

Values rnn(const Call& call) { return recurrent_layer(call, {1, 1, {"Tanh"}, simple_step}); }
Values gru(const Call& call) { return recurrent_layer(call, {3, 1, {"Sigmoid", "Tanh"}, gru_step}); }
Values lstm(const Call& call) { return recurrent_layer(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}); }

constexpr Operator kOperators[] = {
    {"RNN", 7, rnn, "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {"GRU", 7, gru,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
    {"LSTM", 7, lstm, "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
};

}  // namespace

Operators recurrent_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
