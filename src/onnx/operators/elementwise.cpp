// Functions of each element, and the softmaxes.
#include <cmath>
#include <functional>
#include <limits>

#include "onnx/operators.h"
#include "onnx/operators/numbers.h"
#include "tensor/ops/common.h"

namespace gradine::internal::onnx {
namespace {

/// A method of the input, whose dtype the result has.
template <Tensor (Tensor::*kMethod)() const>
Values unary(const Call& call) {
  const Tensor x = call[0];
  return {(x.*kMethod)().cast(x.dtype())};
}

/// A formula of the input and the attributes, which is rounded to the input's dtype only at its end.
template <Tensor (*kFormula)(const Call&, const Tensor&)>
Values activation(const Call& call) {
  const Tensor x = call[0];
  return {kFormula(call, as_reals(x)).cast(x.dtype())};
}

std::pair<Tensor, Tensor> operands(const Call& call, size_t first = 0) {
  const std::vector<Tensor> both = of_one_dtype({call[first], call[first + 1]});
  return {both[0], both[1]};
}

template <class Function>
Values binary(const Call& call) {
  const auto [a, b] = operands(call);
  return {Function()(a, b)};
}

std::vector<Tensor> any_number_of_operands(const Call& call) {
  require(call.input_count() > 0, "there must be at least one input");
  return of_one_dtype(call.tensors());
}

template <Tensor (Tensor::*kMethod)(const Operand&) const>
Values extreme(const Call& call) {
  const std::vector<Tensor> all = any_number_of_operands(call);
  Tensor best = all[0];
  for (size_t i = 1; i < all.size(); ++i) best = (best.*kMethod)(all[i]);
  return {best};
}

template <bool kAverages>
Values total(const Call& call) {
  const std::vector<Tensor> all = any_number_of_operands(call);
  Tensor sum = all[0].is_floating_point() ? widened(all[0]) : all[0];
  for (size_t i = 1; i < all.size(); ++i) sum = sum + all[i];
  return {(kAverages ? sum / all.size() : sum).cast(all[0].dtype())};
}

Tensor leaky_relu(const Call& call, const Tensor& x) { return x.leaky_relu(call.real("alpha", 0.01F)); }
Tensor elu(const Call& call, const Tensor& x) { return x.elu(call.real("alpha", 1)); }
Tensor celu(const Call& call, const Tensor& x) { return x.celu(call.real("alpha", 1)); }
Tensor softplus(const Call& /*call*/, const Tensor& x) { return x.softplus(); }
Tensor thresholded_relu(const Call& call, const Tensor& x) { return (x > call.real("alpha", 1)).where(x, 0); }

Tensor selu(const Call& call, const Tensor& x) {
  return x.selu(call.real("alpha", 1.67326319F), call.real("gamma", 1.05070102F));
}

Tensor hard_sigmoid(const Call& call, const Tensor& x) {
  return (x * call.real("alpha", 0.2F) + call.real("beta", 0.5)).hardtanh(0, 1);
}

Tensor gelu(const Call& call, const Tensor& x) {
  return x.gelu(call.choice("approximate", {"none", "tanh"}) == 0 ? Gelu::kExact : Gelu::kTanh);
}

Tensor swish(const Call& call, const Tensor& x) {
  const double alpha = call.real("alpha", 1);
  return alpha == 1 ? x.silu() : x * (x * alpha).sigmoid();
}

Tensor shrink(const Call& call, const Tensor& x) {
  const double threshold = call.real("lambd", 0.5);
  const double bias = call.real("bias", 0);
  return (x < -threshold).where(x + bias, (x > threshold).where(x - bias, 0));
}

Tensor clip_to_attributes(const Call& call, const Tensor& x) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return x.clamp(call.real("min", -kLargest), call.real("max", kLargest));
}

Values clip(const Call& call) {
  Tensor x = call[0];
  const auto bound = [&](size_t input) { return of_one_dtype({x, call[input]})[1].reshape({}); };
  if (call.has(1)) x = x.clamp(bound(1));
  if (call.has(2)) x = x.clamp(std::nullopt, bound(2));
  return {x};
}

Values prelu(const Call& call) {
  const auto [x, slope] = operands(call);
  return {(x > 0).where(x, x * slope.expand(x.shape()))};
}

Values is_nan(const Call& call) { return {call[0].isnan()}; }

Values is_infinite(const Call& call) {
  return {call[0].isinf(call.flag("detect_positive", true), call.flag("detect_negative", true))};
}

Values divide(const Call& call) {
  const auto [a, b] = operands(call);
  return {a.div(b, false, a.is_floating_point() ? Rounding::kNone : Rounding::kTrunc)};
}

Values modulo(const Call& call) {
  const auto [a, b] = operands(call);
  return {call.flag("fmod") ? a.fmod(b) : a.mod(b)};
}

/// A power that misses a whole number only by rounding must not be truncated to the one below.
Tensor snapped(const Tensor& power) {
  const Tensor nearest = power.round();
  return power.isclose(nearest, 1e-14, 0).where(nearest, power);
}

Tensor power_of(const Tensor& base, const Tensor& exponent, std::optional<double> number) {
  if (base.is_floating_point())
    return number ? base.pow(*number) : base.cast(promote(widened(base).dtype(), exponent.dtype())).pow(exponent);
  if (number && *number >= 0 && *number < 64 && *number == std::floor(*number))
    return base.pow(static_cast<int64_t>(*number));
  if (exponent.is_floating_point()) return snapped(as_reals(base).pow(exponent));
  return base.dtype() == exponent.dtype() ? base.pow(exponent)
                                          : base.cast(DType::kInt64).pow(exponent.cast(DType::kInt64));
}

Values power(const Call& call) {
  const Tensor base = call[0];
  const Tensor exponent = call[1];
  const bool adds_axes = exponent.ndim() > base.ndim();
  return {power_of(base, exponent, adds_axes ? std::nullopt : call.known_real(1)).cast(base.dtype())};
}

Values bit_shift(const Call& call) {
  require(call.has("direction"), "the attribute direction is missing");
  const auto [x, count] = operands(call);
  return {call.choice("direction", {"LEFT", "RIGHT"}) == 0 ? x << count : x >> count};
}

Values where(const Call& call) {
  const auto [if_true, if_false] = operands(call, 1);
  return {call[0].where(if_true, if_false)};
}

/// Before opset 13 these work on the axis and all those after it, as if they were one.
std::vector<int> softmax_axes(const Call& call) {
  const int rank = call[0].ndim();
  if (call.opset() < 13) return ops::axis_range(call.axis("axis", rank, 1), rank);
  return {call.axis("axis", rank, -1)};
}

Values softmax(const Call& call) { return {call[0].softmax(softmax_axes(call))}; }
Values log_softmax(const Call& call) { return {call[0].log_softmax(softmax_axes(call))}; }

Values hardmax(const Call& call) {
  const Tensor x = call[0];
  const std::vector<int> axes = softmax_axes(call);
  if (x.numel() == 0) return {x};
  const int axis = axes.front();
  const Tensor lines = x.flatten(axis, axes.back());
  const Tensor positions = laid_along(positions_below(lines.size(axis), x), axis, lines.ndim());
  return {(positions == lines.argmax(axis, kKeepDim)).cast(x.dtype()).reshape(x.shape())};
}

constexpr Operator kOperators[] = {
    {"Abs", 1, unary<&Tensor::abs>},
    {"Neg", 1, unary<&Tensor::neg>},
    {"Sign", 9, unary<&Tensor::sign>},
    {"Reciprocal", 1, unary<&Tensor::reciprocal>},
    {"Sqrt", 1, unary<&Tensor::sqrt>},
    {"Floor", 1, unary<&Tensor::floor>},
    {"Ceil", 1, unary<&Tensor::ceil>},
    {"Round", 11, unary<&Tensor::round>},
    {"Exp", 1, unary<&Tensor::exp>},
    {"Log", 1, unary<&Tensor::log>},
    {"Erf", 9, unary<&Tensor::erf>},
    {"Sin", 7, unary<&Tensor::sin>},
    {"Cos", 7, unary<&Tensor::cos>},
    {"Tan", 7, unary<&Tensor::tan>},
    {"Asin", 7, unary<&Tensor::asin>},
    {"Acos", 7, unary<&Tensor::acos>},
    {"Atan", 7, unary<&Tensor::atan>},
    {"Sinh", 9, unary<&Tensor::sinh>},
    {"Cosh", 9, unary<&Tensor::cosh>},
    {"Tanh", 1, unary<&Tensor::tanh>},
    {"Asinh", 9, unary<&Tensor::asinh>},
    {"Acosh", 9, unary<&Tensor::acosh>},
    {"Atanh", 9, unary<&Tensor::atanh>},
    {"IsNaN", 9, is_nan},
    {"IsInf", 10, is_infinite, "detect_positive detect_negative"},

    {"Relu", 1, unary<&Tensor::relu>},
    {"Sigmoid", 1, unary<&Tensor::sigmoid>},
    {"Softsign", 1, unary<&Tensor::softsign>},
    {"HardSwish", 14, unary<&Tensor::hardswish>},
    {"Mish", 18, unary<&Tensor::mish>},
    {"Softplus", 1, activation<softplus>},
    {"LeakyRelu", 1, activation<leaky_relu>, "alpha"},
    {"ThresholdedRelu", 1, activation<thresholded_relu>, "alpha"},
    {"Elu", 1, activation<elu>, "alpha"},
    {"Celu", 12, activation<celu>, "alpha"},
    {"Selu", 6, activation<selu>, "alpha gamma"},
    {"HardSigmoid", 1, activation<hard_sigmoid>, "alpha beta"},
    {"Gelu", 20, activation<gelu>, "approximate"},
    {"Swish", 24, activation<swish>, "alpha"},
    {"Shrink", 9, activation<shrink>, "lambd bias"},
    {"PRelu", 7, prelu},
    {"Clip", 6, activation<clip_to_attributes>, "min max"},
    {"Clip", 11, clip, "", 1},
    {"Softmax", 1, softmax, "axis"},
    {"LogSoftmax", 1, log_softmax, "axis"},
    {"Hardmax", 1, hardmax, "axis"},

    {"Add", 1, binary<std::plus<>>},
    {"Sub", 1, binary<std::minus<>>},
    {"Mul", 1, binary<std::multiplies<>>},
    {"Div", 1, divide},
    {"Mod", 10, modulo, "fmod"},
    {"Pow", 1, power, "", 1},
    {"Min", 1, extreme<&Tensor::minimum>},
    {"Max", 1, extreme<&Tensor::maximum>},
    {"Sum", 1, total<false>},
    {"Mean", 1, total<true>},

    {"Equal", 1, binary<std::equal_to<>>},
    {"Less", 1, binary<std::less<>>},
    {"LessOrEqual", 12, binary<std::less_equal<>>},
    {"Greater", 1, binary<std::greater<>>},
    {"GreaterOrEqual", 12, binary<std::greater_equal<>>},
    {"Where", 9, where},

    {"Not", 1, unary<&Tensor::logical_not>},
    {"And", 1, binary<std::bit_and<>>},
    {"Or", 1, binary<std::bit_or<>>},
    {"Xor", 1, binary<std::bit_xor<>>},
    {"BitwiseNot", 18, unary<&Tensor::bitwise_not>},
    {"BitwiseAnd", 18, binary<std::bit_and<>>},
    {"BitwiseOr", 18, binary<std::bit_or<>>},
    {"BitwiseXor", 18, binary<std::bit_xor<>>},
    {"BitShift", 11, bit_shift, "direction"},
};

}  // namespace

Operators elementwise_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
